//! Views of a trajectory that are short enough to compare whole.

// Each test file is a crate of its own, and uses only some of these.
#![allow(dead_code)]

use runahead_trajectory::{Action, Speaker, Trajectory, read_log};

/// Returns a log's warnings, without the file's name.
pub(crate) fn warnings(log: impl AsRef<[u8]>) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    let warnings = read_log(file.path(), drop).unwrap().warnings;
    warnings.iter().map(|warning| warning.split_once(": ").unwrap().1.into()).collect()
}

pub(crate) fn timeline(run: &Trajectory) -> Vec<(Speaker, Option<f64>)> {
    run.turns.iter().map(|turn| (turn.speaker, turn.seconds)).collect()
}

pub(crate) fn calls(run: &Trajectory) -> Vec<String> {
    actions(run).map(|action| action.call.to_string()).collect()
}

pub(crate) fn results(run: &Trajectory) -> Vec<(&str, Option<i32>)> {
    actions(run).flat_map(|action| &action.result).map(|r| (&*r.content, r.exit_code)).collect()
}

pub(crate) fn tool_seconds(run: &Trajectory) -> Vec<Option<f64>> {
    actions(run).map(|action| action.tool_seconds).collect()
}

pub(crate) fn tokens(run: &Trajectory) -> Vec<(u64, u64)> {
    run.actor_turns().filter_map(|turn| turn.prompt_tokens.zip(turn.completion_tokens)).collect()
}

fn actions(run: &Trajectory) -> impl Iterator<Item = &Action> {
    run.turns.iter().flat_map(|turn| &turn.actions)
}
