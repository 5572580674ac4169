//! `--shard`, `--resume`, `--jobs` and `merge`.

use serde_json::Value;

use crate::support::{Site, lacks_sandbox, logs, skip};

const FLAGS: &str = "logs --folds 3 --actor-slots 3";

fn site() -> Site {
    let site = Site::new();
    site.write_logs("logs", 7, |task, number| {
        logs::routine(task, ["a b c d", "a b d a c"][number % 2])
    });
    site
}

fn summary(site: &Site, folder: &str) -> Value {
    site.run(&format!("audit {folder}")).expect(0);
    serde_json::from_str(&site.read(&format!("{folder}/summary.json"))).unwrap()
}

#[track_caller]
fn assert_same_as_one_run(site: &Site, folder: &str) {
    let (found, whole) = (summary(site, folder), site.replay(FLAGS));
    for field in ["trajectories", "turns", "calls", "top_1_hits", "shard"] {
        assert_eq!(found[field], whole[field], "{field}");
    }
    let ratio = found["speedup"].as_f64().unwrap() / whole["speedup"].as_f64().unwrap();
    assert!((ratio - 1.0).abs() < 0.05, "{ratio}");
    assert_eq!(site.list(&format!("{folder}/tasks")), site.list("out/tasks"));
    assert_eq!(site.list(folder), site.list("out"));
}

#[test]
fn merged_shards_are_one_run_and_anything_else_is_refused() {
    let site = site();
    for index in 0..3 {
        site.run(&format!("replay {FLAGS} --shard {index}/3 --out s{index}")).expect(0);
    }
    site.run("merge s2 s0 s1 --out merged").expect(0);
    assert_same_as_one_run(&site, "merged");

    let refuses = |folders: &str, words| {
        site.run(&format!("merge {folders} --out refused")).expect(2).complains(words);
        assert!(!site.path("refused").exists());
    };
    refuses("s0", "missing: 1, 2");
    refuses("s0 s1 s2 s1", "shard 1 is doubled");
    site.bash(".", "cp -r s2 cut; truncate -s -9 cut/audit.jsonl");
    refuses("s0 s1 cut", "cut short in line");
    site.run(&format!("replay {FLAGS} --shard 2/3 --out other --tool-slots 1")).expect(0);
    refuses("s0 s1 other", "differs from s0 in tool_slots");
    site.bash(".", "rm -r logs/0.json other s1/summary.json");
    site.run(&format!("replay {FLAGS} --shard 2/3 --out other")).expect(0);
    refuses("s0 other", "in inputs");
    refuses("s0 s1 s2", "finish shard 1 with --resume");
    site.run("replay logs --shard 3/3 --out x").expect(2).complains("below N");
}

#[test]
fn shards_with_other_variables_are_refused() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    site.write_logs("logs", 2, |task, _| logs::shell(task, &["true"]));
    for index in 0..2 {
        let flags = format!("--env shell --tool-env A={index} --shard {index}/2 --out s{index}");
        site.run(&format!("replay logs {flags}")).expect(0);
    }
    site.run("merge s0 s1 --out refused").expect(2).complains("in inputs");
}

#[test]
fn a_resumed_replay_keeps_whole_runs_and_redoes_the_rest() {
    let site = site();
    site.run(&format!("replay {FLAGS} --resume --out cut")).expect(0);
    let log = site.read("cut/audit.jsonl");
    let third_end = log.match_indices(r#""event":"end""#).nth(2).unwrap().0;
    let kept = &log[..third_end + log[third_end..].find('\n').unwrap() + 1];
    site.write("cut/audit.jsonl", &log[..kept.len() + 500]);
    site.bash("cut", "rm summary.json tasks.csv; mkdir .unfinished");
    site.run(&format!("replay {FLAGS} --resume --out cut --tool-slots 1"))
        .expect(2)
        .complains("tool_slots");
    site.run(&format!("replay {FLAGS} --resume --out cut")).expect(0);
    assert!(site.read("cut/audit.jsonl").starts_with(kept));
    assert_same_as_one_run(&site, "cut");
    let damaged = log.replacen(r#""event":"end""#, "oops", 1);
    site.write("cut/audit.jsonl", &damaged);
    site.run(&format!("replay {FLAGS} --resume --out cut")).expect(2).complains("no audit record");
    assert_eq!((site.read("cut/audit.jsonl"), site.list("cut")), (damaged, site.list("out")));
    site.run(&format!("replay {FLAGS} --resume --out logs")).expect(2).complains("not empty");
}

#[test]
fn jobs_give_one_run_and_never_share_a_core() {
    let (site, cores) = (site(), std::thread::available_parallelism().unwrap().get());
    site.run(&format!("replay {FLAGS} --jobs {} --out x", cores + 1)).expect(2).complains("share");
    if cores < 2 && skip("it has one core") {
        return;
    }
    let said = site.run(&format!("replay {FLAGS} --jobs 2 --out jobs")).expect(0).stdout;
    assert!(said.contains("2 jobs ran at once"), "{said}");
    assert_same_as_one_run(&site, "jobs");
}
