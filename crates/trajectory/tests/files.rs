//! Finding logs, and refusing what is no usable log.

mod common;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Command;

use common::warnings;
use flate2::Compression;
use flate2::write::GzEncoder;
use runahead_trajectory::{find_files, read_file, read_log, read_str};
use tempfile::tempdir;

const TAU2: &str = include_str!("fixtures/tau2.json");
const MINI_1: &str = include_str!("fixtures/mini-1.json");
const CLAUDE_CODE: &str = include_str!("fixtures/claude-code.jsonl");

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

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
        (r#"[{"name": "kettle", "content": "Hi"}]"#.into(), "not a log of a known format"),
        ("[".repeat(100_000), "nested deeper than"),
        (atif(r#""steps": [{"source": "user"}]"#), "the log holds no turn of the model"),
        (atif(r#""extra": {"runahead": {"format": 2}}"#), "at extra.runahead.format: format 2"),
        (atif("\"steps\": []").replace("v1.7", "v2.0"), "at schema_version"),
        (with_latency("-1"), "at steps[0].extra.model_seconds: a duration must be"),
        (with_latency("2592001"), "at steps[0].extra.model_seconds: a duration must be"),
        (with_latency("1e999"), "not a JSON document: number out of range"),
        ("{}\n{\"a\": oops}\n{}".into(), "line 2: not JSON: expected value at column 7"),
        ("{\"a\":\n{}\n{}".into(), "line 1: not JSON: EOF while parsing"),
        (format!("{{}}\n\n{}", "[".repeat(200)), "line 3: nested deeper than"),
        ("{}\n7\n{}".into(), "line 2: at the top level: expected an object"),
        (
            CLAUDE_CODE.replace(r#""name": "Read""#, r#""name": 7"#),
            "line 5: at message.content[0]: a tool call without a name",
        ),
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
    fs::write(path("latin"), b"{}\n{\"a\": \"\xe9\"}\n").unwrap();
    fs::write(path("bomb"), gzip(&vec![b' '; 1 << 20]).repeat(5000)).unwrap();
    for (name, cause) in [
        ("pipe", "not a regular file"),
        ("huge", "larger than the limit of 512 MiB"),
        ("packed", "damaged gzip data"),
        ("latin", "not UTF-8 text (in line 2)"),
        ("bomb", "larger than the limit of 512 MiB"),
        ("absent", "No such file"),
    ] {
        let message = read_file(&path(name)).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{}: {cause}", path(name).display())), "{message}");
    }
}

#[test]
fn a_packed_log_is_the_same_task() {
    let folder = tempdir().unwrap();
    let text = CLAUDE_CODE.as_bytes();
    let zstd = [&text[..99], &text[99..]].map(|part| zstd::encode_all(part, 0).unwrap()).concat();
    for (name, bytes) in
        [("run.jsonl.gz", gzip(text)), ("run.jsonl", gzip(text)), ("run.jsonl.zst", zstd)]
    {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        let log = read_log(&path, drop).unwrap();
        assert_eq!(read_file(&path).unwrap(), read_str(CLAUDE_CODE, "run.jsonl").unwrap());
        assert_eq!((log.format, log.warnings.len()), ("claude-code", 0));
    }
}

#[test]
fn a_damaged_line_costs_only_itself() {
    let folder = tempdir().unwrap();
    let (path, expected) = (folder.path().join("run"), read_str(CLAUDE_CODE, "run").unwrap());
    let before_line =
        |line: usize| CLAUDE_CODE.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let damage: [(&[u8], usize); 6] = [
        (b"{\"type\": \"snapshot\", \"a\": {\"b\": \"c", 1),
        (b"{\"a\": \"\xc3", 1),
        (b"{\"a\": \0\0\0", 1),
        (b"{}", 1),
        (b"Error: no spout\n", 1),
        (b"\0\0\0\0", 0),
    ];
    for ((junk, count), line) in
        damage.into_iter().flat_map(|kind| [(kind, 1), (kind, 5), (kind, 22)])
    {
        let (before, after) = CLAUDE_CODE.as_bytes().split_at(before_line(line));
        let bytes = [before, junk, after, b"\0\0"].concat();
        fs::write(&path, &bytes).unwrap();
        assert_eq!(read_file(&path).unwrap(), expected);
        let names_line = |warning: &&String| warning.contains(&format!("line {line}"));
        assert_eq!(warnings(bytes).iter().filter(names_line).count(), count);
    }
}

#[test]
fn a_number_that_json_lacks_is_read_as_null() {
    let log = r#"{"role": "assistant", "content": "\"NaN", "cost": [NaN, Infinity, -Infinity]}"#;
    assert_eq!(read_str(log, "run").unwrap()[0].turns[0].text, "\"NaN");
}

#[test]
fn a_log_cut_off_in_its_last_line_gives_the_rest_and_a_warning() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let (before, last) = CLAUDE_CODE.trim_end().rsplit_once('\n').unwrap();
    let (expected, start) = (read_str(before, "run").unwrap(), before.len() + 1);
    let check = |bytes: &[u8], place: &str| {
        fs::write(&path, bytes).unwrap();
        let log = read_log(&path, drop).unwrap();
        assert_eq!(read_file(&path).unwrap(), expected);
        assert_eq!(
            log.warnings,
            [format!("{}: cut off {place}; read up to there", path.display())]
        );
    };
    assert!(!last.is_ascii());
    for length in 1..last.len() {
        check(&CLAUDE_CODE.as_bytes()[..start + length], "in line 22");
    }
    let (whole, short) = (gzip(CLAUDE_CODE.as_bytes()), gzip(before.as_bytes()));
    check(&whole[..whole.len() - 16], "in line 22");
    check(&short[..short.len() - 4], "before the end of the gzip stream");
}

#[test]
fn timestamps_in_another_spelling_give_a_warning_and_no_times() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    fs::write(&path, CLAUDE_CODE.replace("2025-03-01T", "01/03/2025 ")).unwrap();
    let log = read_log(&path, drop).unwrap();
    assert_eq!(read_file(&path).unwrap()[0].turns[1].seconds, None);
    let warning = "the timestamps are not in ISO 8601; read without times";
    assert_eq!(log.warnings, [format!("{}: {warning}", path.display())]);
}

#[test]
fn a_count_may_be_text_or_have_a_point() {
    let expected = read_str(CLAUDE_CODE, "run").unwrap();
    for spelling in ["90.0", "\"90\""] {
        assert_eq!(read_str(&CLAUDE_CODE.replace("90", spelling), "run").unwrap(), expected);
    }
}

#[test]
fn half_a_surrogate_pair_becomes_a_replacement_character() {
    let log = r#"{"role": "assistant", "content": "\ud83d\ude00 \\ud83d \ud83d"}"#;
    assert_eq!(read_str(log, "run").unwrap()[0].turns[0].text, "😀 \\ud83d \u{fffd}");
}

#[test]
fn a_folder_lists_its_visible_files_and_a_run_its_trajectories() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let listed = [
        "a/deep/x.json",
        "b.txt",
        "dangling",
        "out/tasks/t/trajectory.json",
        "projects/-a/s.jsonl",
    ];
    let left_out = [
        ".git/x",
        "projects/-a/memory/x.md",
        "a/.x",
        "out/summary.json",
        "out/tasks/t/workspace/trajectory.json",
    ];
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
