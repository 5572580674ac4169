//! A session is counted once, however many files hold it.

use std::fs;

use runahead_trajectory::Logs;
use serde_json::{Value, json};

/// Returns the rows of a scripted Claude Code session, which has a prompt and a call for each of
/// `commands`.
fn claude(session: &str, start: f64, latency: f64, commands: &[&str]) -> Vec<Value> {
    let exchange = |(n, command): (u32, &&str)| {
        let at = start + 100.0 * f64::from(n);
        let row = |role: &str, at: f64, content: Value| {
            json!({"type": role, "sessionId": session, "uuid": format!("row-{at}"), "timestamp": at,
                   "message": {"content": content}})
        };
        let call = json!({"type": "tool_use", "name": "Bash", "input": {"command": command}});
        [
            row("user", at, format!("Run {command}.").into()),
            row("assistant", at + latency, json!([call])),
            row("user", at + 50.0, json!([{"type": "tool_result", "content": "ok"}])),
        ]
    };
    (0..).zip(commands).flat_map(exchange).collect()
}

/// Returns the rows of a scripted Codex session whose rows are `step` seconds apart.
fn codex(header: Value, step: f64, commands: &[&str]) -> Vec<Value> {
    let items = commands.iter().flat_map(|command| {
        let call =
            json!({"type": "function_call", "name": "shell", "arguments": {"command": command}});
        [call, json!({"type": "function_call_output", "output": "ok"})]
    });
    let items = [json!({"role": "user", "content": "Go."})].into_iter().chain(items);
    let rows = (1..).zip(items).map(|(n, item)| {
        json!({"type": "response_item", "timestamp": f64::from(n) * step, "payload": item})
    });
    [json!({"type": "session_meta", "payload": header})].into_iter().chain(rows).collect()
}

fn atif(prompt: &str) -> Vec<Value> {
    let call = json!({"function_name": "bash", "arguments": {"command": "converted"}});
    let steps =
        json!([{"source": "user", "message": prompt}, {"source": "agent", "tool_calls": [call]}]);
    vec![json!({"schema_version": "ATIF-v1.7", "agent": {}, "steps": steps})]
}

/// Reads a folder of logs. Returns each run's task and commands, and the note on repeats.
fn read(files: &[(&str, Vec<Value>)]) -> (Vec<String>, Option<String>) {
    let folder = tempfile::tempdir().unwrap();
    for (name, rows) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, String::from_iter(rows.iter().map(|row| format!("{row}\n")))).unwrap();
    }
    let paths = [folder.path().to_owned()];
    let logs = Logs::find(&paths, &|_| {});
    let runs = logs.runs().map(|run| {
        let calls = run.turns.iter().flat_map(|turn| turn.calls());
        let commands = calls.map(|call| call.arguments()["command"].as_str().unwrap());
        format!("{}: {}", run.task, Vec::from_iter(commands).join(" "))
    });
    (runs.collect(), logs.repeats())
}

#[test]
fn of_growing_copies_only_the_longest_counts() {
    let copy = |length| claude("s", 0.0, 3.0, &["a", "b", "c"][..length]);
    let (runs, note) = read(&[("1.jsonl", copy(1)), ("2.jsonl", copy(3)), ("3.jsonl", copy(2))]);
    assert_eq!(runs, ["2: a b c"]);
    assert_eq!(note.unwrap(), "3 turns only repeat other logs, and are left out");
}

#[test]
fn a_fork_keeps_its_own_turns_and_shares_its_parents_task() {
    let parent = codex(json!({"id": "p"}), 4.0, &["a", "b"]);
    let restamped = codex(json!({"id": "c", "forked_from_id": "p"}), 0.001, &["a", "b", "c", "a"]);
    assert_eq!(
        read(&[("child.jsonl", restamped.clone()), ("p.jsonl", parent)]).0,
        ["p: a b", "p: c a"]
    );
    assert_eq!(read(&[("child.jsonl", restamped)]).0, ["child: a b c a"]);
}

#[test]
fn a_copy_under_a_new_session_id_is_known_by_its_rows() {
    let files = [
        ("a.jsonl", claude("s", 0.0, 3.0, &["a", "b"])),
        ("b.jsonl", claude("t", 0.0, 3.0, &["a", "c", "d"])),
    ];
    assert_eq!(read(&files).0, ["b: a c d", "b: b"]);
}

#[test]
fn a_subagent_is_of_its_parents_task() {
    let mut side = claude("s", 0.0, 3.0, &["a", "b"]);
    let mut fresh = claude("s", 500.0, 3.0, &["c"]);
    side.iter_mut().chain(&mut fresh).for_each(|row| row["isSidechain"] = true.into());
    let parent = claude("s", 0.0, 3.0, &["a"]);
    let files =
        [("s.jsonl", parent), ("s/subagents/1.jsonl", side), ("s/subagents/2.jsonl", fresh)];
    assert_eq!(read(&files).0, ["s: a", "s: b", "s: c"]);
}

#[test]
fn runs_that_only_begin_alike_both_count() {
    let files =
        [("a.jsonl", claude("x", 0.0, 3.0, &["a"])), ("b.jsonl", claude("x", 0.0, 4.0, &["a"]))];
    assert_eq!(read(&files), (vec!["a: a".into(), "b: a".into()], None));
}

#[test]
fn a_harbor_trial_is_read_from_its_native_log_unless_that_is_unusable() {
    let native = claude("s", 0.0, 3.0, &["a"]);
    let with = |native| {
        read(&[("lid/agent/trajectory.json", atif("Go.")), ("lid/agent/sessions/s.jsonl", native)])
    };
    let (runs, note) = with(native.clone());
    assert_eq!((runs, note.is_some()), (vec!["lid: a".into()], true));
    assert_eq!(with(native[..1].to_vec()).0, ["lid: converted"]);
}

#[test]
fn files_that_share_a_name_are_one_task_only_if_more_agrees() {
    let tasks = |files: &[(&str, Vec<Value>)]| {
        let mut runs = read(files).0;
        runs.dedup();
        runs.len()
    };
    let session = |id, start| claude(id, start, 3.0, &["a"]);
    assert_eq!(
        tasks(&[("1/full.jsonl", session("s", 0.0)), ("2/full.jsonl", session("t", 9.0))]),
        2
    );
    assert_eq!(tasks(&[("1/log.json", atif("One.")), ("2/log.json", atif("Two."))]), 2);
    assert_eq!(tasks(&[("1/log.json", atif("One.")), ("2/log.json", atif("One."))]), 1);
    assert_eq!(tasks(&[("1/a__b-7.json", atif("One.")), ("2/a__b-7.json", atif("Two."))]), 1);
}
