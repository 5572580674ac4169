//! A replay guesses a project's slow commands, and serves them in whatever line they come.

use runahead_trajectory::{Action, Call, Trajectory, Turn};
use serde_json::json;

use crate::support::{Site, lacks_sandbox};

const TEST: &str = "#!/bin/bash\nseq 3; cat value >&2; echo ran >> count; exit 3";

fn run_of(task: &str, turns: Vec<Vec<Action>>) -> Trajectory {
    let turn = |actions| Turn { actions, seconds: Some(30.0), ..Turn::default() };
    let mut run = Trajectory { task: task.into(), ..Trajectory::default() };
    run.labels.insert("repository".into(), "kettle".into());
    run.shell.directory = Some("/workspace".into());
    Trajectory { turns: turns.into_iter().map(turn).collect(), ..run }
}

fn bash(line: &str) -> Action {
    Action { tool_seconds: Some(1.0), ..Action::new(Call::bash(line), None) }
}

fn write(path: &str, content: &str, seconds_before_end: f64) -> Action {
    let call = Call::new("write", json!({"file_path": path, "content": content}));
    Action { seconds_before_end: Some(seconds_before_end), ..Action::new(call, None) }
}

/// Replays the turns after a run of the same project that ran `./test`.
fn replay(turns: Vec<Vec<Action>>, flags: &str) -> Site {
    let site = Site::new();
    site.write("start/test", TEST);
    site.bash("start", "chmod +x test; echo old > value");
    site.write_log("earlier.json", &run_of("earlier", vec![vec![bash("./test 2>&1 | tail -9")]]));
    site.write_log("log.json", &run_of("task", turns));
    site.replay(&format!("log.json --train earlier.json --env shell --workspace start {flags}"));
    site
}

#[test]
fn a_test_starts_on_top_of_the_streamed_edits_and_serves_another_line() {
    if lacks_sandbox() {
        return;
    }
    let line =
        "cd /workspace && timeout 99 ./test 2>&1 | grep new; echo ${PIPESTATUS[0]}; cat count";
    for flags in ["", "--drafter command-oracle"] {
        let turn = vec![write("value", "wrong\n", 20.0), write("value", "new\n", 10.0), bash(line)];
        let site = replay(vec![turn], flags);
        assert_eq!((&site.outputs()[2][..], site.reused()), ("new\n3\nran\n", vec![1, 2, 3]));
        let accept = site.events("accept").remove(2);
        assert_eq!(accept["call"]["arguments"]["command"], "./test");
        // No guess saw an edit before the model had written it.
        assert!(
            site.events("speculate")
                .iter()
                .all(|start| start["at"].as_f64() >= Some(10.0) || start["parents"] == json!([]))
        );
    }
}

#[test]
fn a_part_is_not_served_where_the_line_would_not_run_it_alike() {
    if lacks_sandbox() {
        return;
    }
    let lines = [
        "./test 2>&1 | head -1 > /dev/null; rm -f count",
        "./test | tail -1",
        "false && ./test; ls",
    ];
    let mut turns = vec![vec![write("value", "new\n", 0.0)]];
    turns.extend(lines.map(|line| vec![bash(line)]));
    let site = replay(turns, "");
    assert_eq!(site.outputs()[1..], ["", "new\n3\n", "count\ntest\nvalue\n"]);
    assert!(
        site.events("speculate")
            .iter()
            .any(|start| start["call"]["arguments"]["command"] == "./test")
    );
    assert!(
        site.events("accept")
            .iter()
            .all(|accept| accept["call"]["arguments"]["command"] != "./test")
    );
}
