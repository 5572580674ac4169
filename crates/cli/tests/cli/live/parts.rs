//! Serving the slow program of a line from a guess that ran on top of a streamed edit.

use serde_json::json;

use super::server::Model;
use super::{Log, run, site_or_skip};
use crate::support::Site;

/// The script spins for long enough to count as slow, since a guess that sleeps is dropped.
const TEST: &str = r#"#!/bin/bash
end=$((${EPOCHREALTIME/./} + 300000))
while ((${EPOCHREALTIME/./} < end)); do :; done
echo ran >> runs
printf '%s\n' first a b
cat source >&2
"#;

/// The model tests, edits, and tests through another pipe. If `awaits_guess`, the turn with the
/// edit stays open until the test has run on top of it.
fn edit_and_test(site: &Site, awaits_guess: bool, flags: &str) {
    site.write("start/test", TEST);
    site.write("start/source", "x old\n");
    site.bash("start", "chmod +x test");
    let log = Log::of(site);
    let model = Model::start(move |exchange| match exchange.turn() {
        0 => exchange.bash("./test 2>&1 | tail -3").end(),
        1 => {
            exchange.call("write", json!({"path": "source", "content": "x new\n"}));
            if awaits_guess {
                log.wait_for_finish("./test", |end| end["read_from"] != json!([]));
            }
            exchange.end();
        }
        2 => exchange.bash("./test 2>&1 | grep x").end(),
        _ => exchange.text("Done.").end(),
    });
    run(site, &model, flags).expect(0);
    let seen = model.last_saw("tool");
    assert_eq!([&seen[0], &seen[2]], ["a\nb\nx old\n", "x new\n"]);
    assert_eq!(site.read("start/runs"), "ran\nran\n");
}

fn steps_with_a_served_part(site: &Site) -> Vec<u64> {
    let accepted = site.events("accept").into_iter();
    let parts = accepted.filter(|event| event["call"]["arguments"]["command"] == "./test");
    parts.filter_map(|event| event["step"].as_u64()).collect()
}

#[test]
fn a_test_behind_another_pipe_is_served_from_a_guess_and_runs_once() {
    let site = site_or_skip!();
    edit_and_test(&site, true, "");
    assert!(site.reused().contains(&3));
    assert_eq!(steps_with_a_served_part(&site), [2]);
}

#[test]
fn no_line_is_split_under_a_list_of_allowed_commands() {
    let site = site_or_skip!();
    site.write("policy.toml", "[gate]\nallow_commands = ['./test', 'tail', 'grep']");
    edit_and_test(&site, false, "--policy policy.toml");
    assert_eq!(steps_with_a_served_part(&site), [0; 0]);
}
