//! `runahead explain`, on runs in which it is known what went wrong and for how long.

use runahead_trajectory::{Call, Trajectory};
use serde_json::{Value, json};

use crate::support::{Site, lacks_sandbox, logs};

fn explain(site: &Site) -> Value {
    serde_json::from_str(&site.run("explain out --json").expect(0).stdout).unwrap()
}

/// Returns the causes in tens of seconds, which the engine's own time cannot reach.
#[track_caller]
fn causes(site: &Site) -> Value {
    let explanation = explain(site);
    assert!(explanation["unexplained_seconds"].as_f64().unwrap().abs() < 1e-3, "{explanation}");
    let causes = explanation["causes"].as_object().unwrap().iter();
    let rounded = causes
        .map(|(cause, seconds)| (cause, (seconds.as_f64().unwrap() / 10.0).round() as i64 * 10));
    rounded.filter(|&(_, seconds)| seconds != 0).collect()
}

/// Replays with scripted chains of calls, each offered before the given turn.
fn replay(log: &Trajectory, drafts: &[(usize, &[Call])], flags: &str) -> Site {
    let site = Site::new();
    site.write_log("log.json", log);
    let drafts = drafts.iter().map(|(turn, calls)| json!({"turn": turn, "calls": calls}));
    site.write("drafts.json", Value::from_iter(drafts));
    site.replay(&format!("log.json --drafter scripted --drafts drafts.json {flags}"));
    site
}

/// Each command has a turn of 100 s with prose, and takes the given seconds.
fn talkative(calls: &[(&str, f64)]) -> Trajectory {
    let mut log = logs::shell("task", &Vec::from_iter(calls.iter().map(|(command, _)| *command)));
    for (turn, (_, seconds)) in log.turns.iter_mut().zip(calls) {
        (turn.text, turn.seconds) = ("Next.".into(), Some(100.0));
        turn.actions[0].tool_seconds = Some(*seconds);
    }
    log
}

fn get(id: u32) -> Call {
    Call::new("get", json!({"id": id}))
}

const EARLY: &str = "--actor-slots 8 --estimate early-tools";

#[test]
fn each_missed_turn_costs_a_latency_and_counts_under_its_tool() {
    let (put, hostile) = (Call::new("put", json!({})), Call::new("<b>list", json!({})));
    let log = logs::recording("task", [get(1), get(2), hostile, put.clone(), get(3), get(4)]);
    let drafts = [(0, &[get(9)][..]), (1, &[get(9)]), (2, &[get(9)]), (4, &[get(3)])];
    let site = replay(&log, &drafts, EARLY);
    assert_eq!(causes(&site), json!({"wrong_argument": 20, "wrong_tool": 10, "no_draft": 10}));
    let explanation = explain(&site);
    let of_get = &explanation["accuracy_by_tool"]["get"];
    assert_eq!([&of_get["turns_scored"], &of_get["top_1_hits"]], [4, 1]);
    let turn = &explanation["runs"][0]["turns"][3];
    assert_eq!(turn["calls"], json!([put]));
    assert!(turn["causes"]["no_draft"].as_f64() > Some(5.0), "{turn}");

    assert!(site.run("explain out").expect(0).stdout.contains("wrong_argument"));
    site.run("report out --out page.html").expect(0);
    let page = site.read("page.html");
    assert!(page.contains("<td>wrong_argument</td>") && page.contains("<td>&lt;b&gt;list</td>"));
}

#[test]
fn a_miss_that_a_slower_turn_hides_costs_nothing() {
    let mut log = logs::recording("task", [get(1), get(2), get(3)]);
    log.turns[0].seconds = Some(50.0);
    assert_eq!(causes(&replay(&log, &[(0, &[get(1), get(9)])], EARLY)), json!({}));
}

#[test]
fn a_right_guess_is_lost_to_its_result_or_to_the_method() {
    let log = logs::routine("task", "a b");
    let drafts = [(0, &[Call::new("a", json!({}))][..])];
    let lost = |flags: &str| causes(&replay(&log, &drafts, flags));
    assert_eq!(lost(EARLY), json!({}));
    assert_eq!(lost("--actor-slots 2 --estimate guessed-results"), json!({"missing_result": 10}));
    assert_eq!(lost(&format!("{EARLY} --max-extra-requests 0")), json!({"not_followed": 10}));
    assert_eq!(lost(&format!("{EARLY} --contention 1")), json!({"contention": 10}));
}

#[test]
fn a_wait_for_a_tool_is_charged_to_what_kept_it_from_starting() {
    let (make, check) = ([Call::bash("make")], [Call::bash("make check")]);
    let log = talkative(&[("make", 30.0)]);
    assert_eq!(causes(&replay(&log, &[(0, &check)], "")), json!({"wrong_argument": 30}));
    let crowded = replay(&log, &[(0, &check), (0, &make)], "--tool-slots 1");
    assert_eq!(causes(&crowded), json!({"no_slot": 30}));
}

#[test]
fn a_call_that_runs_again_after_a_write_is_charged_as_stale() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    site.write("start/a", "old");
    site.replay_steps(&["echo new > a", "cat a"], &["cat a"], "").expect(0);
    let turns = &explain(&site)["runs"][0]["turns"];
    let has = |turn: usize, cause: &str| turns[turn]["causes"][cause].as_f64() > Some(0.0);
    assert!(has(0, "wrong_argument") && has(1, "stale") && !has(1, "no_draft"), "{turns}");
}

#[test]
fn a_call_that_is_guessed_right_may_wait_for_an_earlier_one_of_its_turn() {
    let (site, mut log) = (Site::new(), talkative(&[("make", 10.0), ("make check", 30.0)]));
    let last = log.turns.pop().unwrap();
    log.turns[0].actions.extend(last.actions);
    site.write_log("log.json", &log);
    site.replay("log.json --drafter oracle");
    assert_eq!(causes(&site), json!({"earlier_call": 30}));
}

#[test]
fn a_barrier_holds_up_the_lookahead_behind_it() {
    let log = logs::shell("task", &["git push", "ls"]);
    let site = replay(&log, &[(0, &[Call::bash("git push")])], EARLY);
    assert_eq!(causes(&site), json!({"barrier": 10}));
}

#[test]
fn prose_is_shown_beside_the_gap_and_is_recovered_for_an_older_log() {
    let site = replay(&talkative(&[("ls", 0.0), ("make", 30.0)]), &[], EARLY);
    assert_eq!(causes(&site), json!({"no_draft": 30}));
    assert_eq!(explain(&site)["prose_or_reasoning_seconds"], 100.0);
    assert!(
        site.run("explain out").stdout.contains("Prose or reasoning beside calls costs another")
    );

    let newer = r#"s/,"(ruled_out|drafter_asked_at|ceiling_tool_seconds)":[^,}]*//g"#;
    site.bash("out", &format!("sed -Ei '{newer}' audit.jsonl"));
    assert_eq!(causes(&site), json!({"unguessed": 30}));
    assert_eq!(explain(&site)["prose_or_reasoning_seconds"], 100.0);
}

/// The one call takes 80 s. It is guessed 20 s into a turn of 50 s, and committed in 10 s.
fn slow_call(run_seconds: f64) -> Site {
    let (site, call) = (Site::new(), Call::bash("make"));
    let events = [
        json!({"at": 0, "event": "ask", "request": 1, "turn": 0, "ahead": 0, "chance": 1}),
        json!({"at": 20, "event": "speculate", "id": 1, "call": call, "parents": [], "chance": 1}),
        json!({"at": 50, "event": "answer", "request": 1}),
        json!({"at": 50, "event": "confirm", "turn": 0, "request": 1, "calls": 1, "rank": 0, "drafter_asked_at": 0, "guessed_at": 20}),
        json!({"at": 100, "event": "finish", "id": 1, "read_from": []}),
        json!({"at": 100, "event": "accept", "id": 1, "step": 0, "call": call, "crossed": []}),
        json!({"at": 110, "event": "serve", "turn": 0, "step": 0, "call": call, "from": "speculation", "seconds": 60}),
    ];
    site.write_run_folder(&events, &[(50.0, Some(80.0))], run_seconds);
    let edits = r#"s/"estimate":true/"estimate":false/; s/("ceiling_seconds"):[0-9.]+/\1:50.0/"#;
    site.bash("out", &format!("sed -Ei '{edits}' audit.jsonl; rm summary.json"));
    site
}

#[test]
fn a_late_draft_is_charged_only_for_its_delay_and_no_cause_takes_a_remainder() {
    let expected = json!({"late_draft": 20.0, "tool_time": 30.0, "overhead": 10.0});
    for (run_seconds, unexplained) in [(110.0, 0.0), (117.0, 7.0)] {
        let site = slow_call(run_seconds);
        let exit = site.run("explain out --json").expect(1).complains("no summary.json");
        let explanation: Value = serde_json::from_str(&exit.stdout).unwrap();
        assert_eq!(explanation["causes"], expected);
        assert_eq!(explanation["unexplained_seconds"], unexplained);
        assert_eq!(
            site.run("explain out").stdout.contains("does not account for"),
            unexplained > 0.0
        );
    }
    Site::new().run("explain nowhere").expect(2).complains("nowhere");
}
