//! Each figure means what its name says.

use runahead_trajectory::Call;
use serde_json::{Value, json};

use crate::support::{Site, finish, logs};

/// Writes a folder in which each call takes a second in the serial arm, and is served as given.
fn served(steps: &[(&str, f64)]) -> Site {
    let site = Site::new();
    let serve = |(step, (from, seconds)): (usize, &(&str, f64))| json!({"at": 9, "event": "serve", "turn": step, "step": step, "call": Call::bash("make"), "from": from, "seconds": seconds});
    let events = Vec::from_iter(steps.iter().enumerate().map(serve));
    site.write_run_folder(&events, &vec![(10.0, Some(1.0)); steps.len()], 20.0);
    site
}

fn tool_figures(site: &Site) -> [f64; 3] {
    ["tool_seconds_hidden", "tool_share_hidden", "tool_seconds_added"]
        .map(|name| site.summary()[name].as_f64().unwrap())
}

#[test]
fn a_longer_wait_for_tools_is_added_time_and_hides_nothing() {
    let site = served(&[("speculation", 0.5), ("native", 3.0)]);
    assert_eq!(tool_figures(&site), [0.0, 0.0, 1.5]);
    let table = site.run("audit out").expect(0).stdout;
    assert!(table.contains("0.0 s hidden; the speculative arm waited 1.5 s longer"), "{table}");
    let runs = site.read("out/tasks.csv");
    assert!(runs.contains(",2.000000,0.000000,"), "{runs}");
}

#[test]
fn only_reused_calls_can_hide_tool_time() {
    assert_eq!(tool_figures(&served(&[("native", 0.5), ("native", 0.5)])), [0.0; 3]);
    assert_eq!(tool_figures(&served(&[("speculation", 0.25), ("native", 1.25)])), [0.5, 0.25, 0.0]);
}

/// The drafter has learned `a b c d e f`, and each replayed run strays from that in its last turn.
fn straying() -> Site {
    let site = Site::new();
    site.write_logs("train", 6, |task, _| logs::routine(task, "a b c d e f"));
    site.write_logs("logs", 2, |task, _| logs::routine(task, "a b c d e x"));
    site
}

#[test]
fn an_estimate_wastes_no_tool_time_and_an_older_summary_still_matches() {
    let site = straying();
    let mut summary = site.replay("logs --train train");
    assert_ne!(summary["rejects"], json!({}));
    assert_eq!(summary["wasted_tool_seconds"], 0.0);

    (summary["wasted_tool_seconds"], summary["tool_seconds_hidden"]) = (json!(39.0), json!(-1.3));
    site.write("out/summary.json", &summary);
    site.run("audit out").expect(1).complains("wasted_tool_seconds");
    summary.as_object_mut().unwrap().remove("tool_seconds_added");
    site.write("out/summary.json", &summary);
    site.run("audit out").expect(0);
}

fn accuracy(summary: &Value) -> [u64; 3] {
    ["top_1_hits", "top_3_hits", "turns_scored"].map(|name| summary[name].as_u64().unwrap())
}

#[test]
fn a_drafter_has_one_accuracy_under_every_method() {
    let site = straying();
    for preset in ["speculative-actions", "aospec", "smc", "tomasu"] {
        let summary = site.replay(&format!("logs --train train --preset {preset}"));
        assert_eq!(accuracy(&summary), [10, 10, 12], "{preset}");
    }
    site.run("audit out").expect(0);
}

/// With a depth of 1, the drafter is not asked about a turn that a lookahead is answering.
#[test]
fn an_outside_drafter_is_scored_on_the_turns_that_it_was_asked_about() {
    let site = Site::new();
    site.write_log("log.json", &logs::routine("task", "a a a a a a"));
    site.write("always.py", ALWAYS_RIGHT);
    let mut command = site.command("replay log.json --out out --preset speculative-actions");
    let table = finish(command.args(["--drafter-command", "python3 always.py"])).expect(0).stdout;
    let confirms = site.events("confirm");
    let asked = confirms.iter().filter(|turn| turn["undrafted"].is_null()).count() as u64;
    assert!(asked < 6, "{confirms:?}");
    assert_eq!(accuracy(&site.summary()), [asked; 3]);
    assert!(table.contains("100.0% of turns with calls at first try"), "{table}");
}

const ALWAYS_RIGHT: &str = r#"
import json, sys
turn = {"calls": [{"function_name": "a", "arguments": {}}], "chance": 1}
for line in sys.stdin:
    reply = {"draft": {"drafts": [[turn]]}, "guess": {"results": [{"content": "done"}], "chance": 1}}
    print(json.dumps(reply.get(json.loads(line)["op"], {})), flush=True)
"#;
