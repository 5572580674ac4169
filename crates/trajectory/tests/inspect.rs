//! The reader of Inspect AI's logs, as an archive and as JSON.

mod common;

use std::fs;
use std::io::{Cursor, Write};

use common::{
    calls, model_milliseconds, read_sample, reasoned, results, sample, sample_text, tokens,
    tool_milliseconds, warnings,
};
use runahead_trajectory::{Trajectory, read_file, read_str};
use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

fn log() -> Value {
    sample_text("inspect.json").parse().unwrap()
}

fn read(log: &Value) -> Vec<Trajectory> {
    read_str(&log.to_string(), "log").unwrap()
}

fn events(log: &mut Value) -> &mut Vec<Value> {
    log["samples"][0]["events"].as_array_mut().unwrap()
}

fn archive(entries: &[(&str, &Value)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
    for (name, content) in entries {
        zip.start_file(*name, options).unwrap();
        zip.write_all(content.to_string().as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn read_bytes(bytes: &[u8]) -> Result<Vec<Trajectory>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log.eval");
    fs::write(&path, bytes).unwrap();
    read_file(&path).map_err(|error| error.to_string().split_once("log.eval: ").unwrap().1.into())
}

#[test]
fn a_sample_is_the_solvers_turns_without_the_graders() {
    let run = read_sample("inspect.json", "inspect");
    assert_eq!(run.turns[0].text.trim(), "Use the shell.");
    assert!(run.turns[1].text.starts_with("Make check.sh pass. The kettle"));
    assert_eq!(calls(&run)[0], r#"bash({"command":"sh check.sh"})"#);
    assert_eq!(
        results(&run),
        [
            ("the lid is open\n", Some(2)),
            ("lid=open\n", Some(0)),
            ("ok\n", Some(0)),
            ("Tool kettle not found", Some(1)),
            ("shut", None)
        ]
    );
    assert_eq!(tokens(&run), [(100, 20), (200, 21), (300, 22)]);
    assert_eq!(reasoned(&run), [true, false, false]);
    assert_eq!(model_milliseconds(&run), [653, 526, 508].map(Some));
    assert_eq!(tool_milliseconds(&run), [1188, 0, 1028, 10, 8].map(Some));
    assert_eq!(
        (&run.task[..], run.domain.as_deref(), run.success),
        ("lid", Some("kettle"), Some(true))
    );
}

#[test]
fn an_archive_gives_what_its_json_gives_for_each_epoch() {
    let runs = read_file(&sample("inspect.eval")).unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(|run| run.trial)), [Some(0), Some(1)]);
    assert_eq!(runs[0], read_sample("inspect.json", "inspect"));
}

#[test]
fn an_unfinished_archive_is_read_and_a_chunked_sample_is_named() {
    let log = log();
    let bytes = archive(&[
        ("_journal/start.json", &log),
        ("samples/a/b_epoch_1.json", &log["samples"][0]),
        ("samples/c_epoch_1/sample.json", &json!({})),
        ("samples/c_epoch_1/events/0.json", &json!([])),
    ]);
    assert_eq!(read_bytes(&bytes).unwrap(), read(&log));
    assert_eq!(warnings(bytes), ["not understood: a sample that is stored in chunks (1)"]);
}

#[test]
fn a_bad_archive_is_refused_with_its_cause() {
    let with_sample = |sample| archive(&[("header.json", &log()), ("samples/a.json", &sample)]);
    // The last record of the central directory has the unpacked size at this offset.
    let claiming = |size: u32| {
        let mut bytes = with_sample(log()["samples"][0].clone());
        let record = bytes.windows(4).rposition(|start| start == b"PK\x01\x02").unwrap();
        bytes[record + 24..][..4].copy_from_slice(&size.to_le_bytes());
        bytes
    };
    for (bytes, cause) in [
        (archive(&[("notes.json", &json!({}))]), "a zip archive that is not a log of Inspect AI"),
        (with_sample(json!({}))[..200].to_vec(), "damaged zip data: "),
        (with_sample(json!({"id": 1, "events": 7})), "samples/a.json: at events: expected a list"),
        (claiming(1 << 30), "samples/a.json: larger than the limit of 512 MiB"),
        (claiming(10), "samples/a.json: damaged zip data: "),
    ] {
        let error = read_bytes(&bytes).unwrap_err();
        assert!(error.starts_with(cause), "{error}");
    }
}

#[test]
fn a_large_json_log_is_read_a_sample_at_a_time() {
    let mut log = log();
    log["samples"][0]["padding"] = "x".repeat(1 << 20).into();
    log["samples"] = vec![log["samples"][0].clone(); 5].into();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, log.to_string()).unwrap();
    assert_eq!(read_file(file.path()).unwrap(), read(&log));
    assert!(runahead_trajectory::read_log(file.path(), |_| fs::write(&file, "").unwrap()).is_err());
}

#[test]
fn long_arguments_and_results_come_from_the_attachments() {
    let text = sample_text("inspect.json")
        .replace(r#"{"command":"cat kettle.conf"}"#, r#"{"command":"attachment://a"}"#)
        .replace(r#""lid=open\n""#, r#""attachment://b""#)
        .replace(r#""attachments":{"#, r#""attachments":{"a":"cat kettle.conf","b":"lid=open\n","#);
    assert!(text.contains("attachment://a\"") && text.contains("attachment://b\""));
    assert_eq!(read(&text.parse().unwrap()), read(&log()));
}

#[test]
fn an_agent_that_runs_its_own_tools_has_results_only_in_its_requests() {
    let mut log = log();
    events(&mut log).retain(|event| event["event"] != "tool");
    let run = &read(&log)[0];
    assert_eq!(results(run)[..2], [("the lid is open\n", None), ("lid=open\n", None)]);
    assert!(tool_milliseconds(run)[0] > Some(1000));
}

#[test]
fn a_request_outside_the_conversation_is_a_run_without_the_outcome() {
    let mut log = log();
    log["samples"][0]["limit"] = json!({"type": "message"});
    let requests = events(&mut log);
    let first = requests.iter().position(|event| event["event"] == "model").unwrap();
    let mut aside = requests.iter().rfind(|event| event["event"] == "model").unwrap().clone();
    aside["span_id"] = requests[first]["span_id"].clone();
    requests.insert(first + 1, aside);
    let summary = |run: &Trajectory| (results(run).len(), run.success, run.ended_at_limit);
    assert_eq!(
        Vec::from_iter(read(&log).iter().map(summary)),
        [(5, Some(true), true), (0, None, false)]
    );
}

#[test]
fn a_sample_without_events_is_read_from_its_messages() {
    let mut log = log();
    events(&mut log).clear();
    log["samples"][0]["messages"].as_array_mut().unwrap().pop();
    let run = &read(&log)[0];
    assert_eq!(calls(run), calls(&read_sample("inspect.json", "inspect"))[..4]);
    assert_eq!(results(run)[2..], [("ok\n", None), ("Tool kettle not found", Some(1))]);
    assert_eq!(model_milliseconds(run), [None; 2]);
}

#[test]
fn a_tool_that_runs_an_agent_takes_no_time_of_its_own() {
    let mut log = log();
    let events = events(&mut log);
    let tool = events.iter().find(|event| event["type"] == "tool").unwrap()["id"].clone();
    events.push(json!({"event": "span_begin", "type": "agent", "id": "a", "parent_id": tool}));
    assert_eq!(tool_milliseconds(&read(&log)[0])[0], Some(0));
}

#[test]
fn the_tasks_first_scorer_gives_the_outcome() {
    let mut log = log();
    log["eval"]["scorers"].as_array_mut().unwrap().reverse();
    log["samples"][0]["scores"]["model_graded_qa"]["value"] = "I".into();
    assert_eq!(read(&log)[0].success, Some(false));
}
