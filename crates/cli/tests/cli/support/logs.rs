//! Scripted recordings and drafts.

use runahead_trajectory::{Action, Call, Trajectory, Turn};
use serde_json::{Value, json};

/// One call a turn, each after ten seconds of thought.
pub(crate) fn recording(task: &str, calls: impl IntoIterator<Item = Call>) -> Trajectory {
    let turn = |call| Turn {
        actions: vec![Action::new(call, None)],
        seconds: Some(10.0),
        ..Turn::default()
    };
    Trajectory {
        task: task.into(),
        turns: calls.into_iter().map(turn).collect(),
        ..Trajectory::default()
    }
}

pub(crate) fn shell(task: &str, steps: &[impl AsRef<str>]) -> Trajectory {
    recording(task, steps.iter().map(|step| Call::bash(step.as_ref())))
}

pub(crate) fn drafts(at: usize, chains: &[impl AsRef<[String]>]) -> Value {
    let calls = |chain: &[String]| Vec::from_iter(chain.iter().map(|it| Call::bash(it)));
    chains.iter().map(|chain| json!({"turn": at, "calls": calls(chain.as_ref())})).collect()
}
