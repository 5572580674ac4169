//! Finding logs, and refusing what is no usable log.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use runahead_trajectory::{find_files, read_file, read_str};
use tempfile::tempdir;

const TAU2: &str = include_str!("fixtures/tau2.json");
const MINI_1: &str = include_str!("fixtures/mini-1.json");

fn atif(rest: &str) -> String {
    format!(r#"{{"schema_version": "ATIF-v1.7", "agent": {{}}, {rest}}}"#)
}

fn with_latency(seconds: &str) -> String {
    atif(&format!(r#""steps": [{{"source": "agent", "extra": {{"model_seconds": {seconds}}}}}]"#))
}

#[test]
fn a_bad_log_is_named_with_its_cause() {
    let cases = [
        (" \n".into(), "the file is empty"),
        (TAU2[..200].into(), "cut off"),
        ("task,seconds".into(), "not a JSON document"),
        (r#"[{"role": "assistant", "content": "Hi"}]"#.into(), "not a log of a known format"),
        ("[".repeat(100_000), "nested deeper than"),
        (atif(r#""steps": [{"source": "user"}]"#), "the log holds no turn of the model"),
        (atif(r#""extra": {"runahead": {"format": 2}}"#), "at extra.runahead.format: format 2"),
        (atif("\"steps\": []").replace("v1.7", "v2.0"), "at schema_version"),
        (with_latency("-1"), "at steps[0].extra.model_seconds: a duration must be"),
        (with_latency("2592001"), "at steps[0].extra.model_seconds: a duration must be"),
        (with_latency("1e999"), "not a JSON document: number out of range"),
        (MINI_1.replace("1070", "1e300"), "at messages[10]: more than 30 days"),
        (MINI_1.replace("agent-1", "agent-2"), "at trajectory_format"),
        (TAU2.replace("\"trial\": 1", "\"trial\": \"b\""), "at simulations[1].trial: invalid type"),
        (TAU2.replacen("\"id\": \"a\"", "\"id\": \"z\"", 1), "at simulations[0].messages[4]: "),
    ];
    for (text, cause) in cases {
        let message = read_str(&text, "bad.json").unwrap_err().to_string();
        assert!(message.starts_with(&format!("bad.json: {cause}")), "{message}");
    }
}

#[test]
fn a_huge_value_is_not_quoted_whole() {
    let text = with_latency(&format!("\"{}\"", "é".repeat(100_000)));
    let message = read_str(&text, "bad.json").unwrap_err().to_string();
    assert!(message.len() < 500 && message.ends_with("expected f64"), "{message}");
}

#[test]
fn unreadable_files_are_refused_without_waiting() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    assert!(Command::new("mkfifo").arg(path("pipe")).status().unwrap().success());
    File::create(path("huge")).unwrap().set_len(1 << 40).unwrap();
    fs::write(path("packed"), b"\x1f\x8b\x08").unwrap();
    for (name, cause) in [
        ("pipe", "not a regular file"),
        ("huge", "larger than the limit of 512 MiB"),
        ("packed", "not UTF-8 text"),
        ("absent", "No such file"),
    ] {
        let message = read_file(&path(name)).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{}: {cause}", path(name).display())), "{message}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("run.json");
    fs::write(&path, format!("\u{feff}{}", MINI_1.replace('\n', "\r\n"))).unwrap();
    assert_eq!(read_file(&path).unwrap(), read_str(MINI_1, "run.json").unwrap());
}

#[test]
fn a_folder_lists_its_visible_files_and_a_run_its_trajectories() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let listed = ["a/deep/x.json", "b.txt", "dangling", "out/tasks/t/trajectory.json"];
    let left_out = [".git/x", "a/.x", "out/summary.json", "out/tasks/t/workspace/trajectory.json"];
    for name in listed.into_iter().chain(left_out).filter(|name| *name != "dangling") {
        fs::create_dir_all(path(name).parent().unwrap()).unwrap();
        fs::write(path(name), "").unwrap();
    }
    symlink("nowhere", path("dangling")).unwrap();
    symlink("..", path("a/loop")).unwrap();

    assert_eq!(find_files(folder.path()).unwrap(), listed.map(path));
    assert_eq!(find_files(&path("out")).unwrap(), [path(listed[3])]);
    assert_eq!(find_files(&path("a/.x")).unwrap(), [path("a/.x")]);
    assert!(find_files(&path("absent")).unwrap_err().to_string().contains("absent: No such file"));
}
