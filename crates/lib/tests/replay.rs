//! The library as an outside program uses it. This test's `main` never calls `supervise_if_asked`.

use std::sync::{Arc, Mutex};

use runahead_lib::{
    Call, Draft, DraftRequest, DraftTurn, Drafter, Failure, Interrupt, Method, Plan, Policy,
    Replay, Turn, View,
};
use runahead_trajectory::{Action, Observation, Trajectory, to_atif_text};
use tempfile::TempDir;

/// Each of four tasks runs `ls`, and then a command of its own.
fn logs() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for task in ["a", "b", "c", "d"] {
        let action = |command| Action::new(Call::bash(command), Some(Observation::default()));
        let turn = |command| Turn {
            actions: vec![action(command)],
            seconds: Some(2.0),
            ..Turn::default()
        };
        let run = Trajectory {
            task: task.into(),
            turns: ["ls", task].map(turn).into(),
            ..Trajectory::default()
        };
        std::fs::write(folder.path().join(format!("{task}.json")), to_atif_text(&run)).unwrap();
    }
    folder
}

fn run(configure: impl FnOnce(Replay) -> Replay) -> Result<runahead_lib::Summary, Failure> {
    let (logs, out) = (logs(), tempfile::tempdir().unwrap());
    configure(Replay::new([logs.path()]).folds(4)).run(out.path())
}

/// Guesses every call that it was trained on.
#[derive(Clone)]
struct Parrot(Vec<Call>);

fn parrot(runs: &[&[Turn]]) -> Parrot {
    Parrot(runs.iter().copied().flatten().flat_map(Turn::calls).cloned().collect())
}

impl Drafter for Parrot {
    fn commit(&mut self, _: &Arc<Turn>) {}

    fn draft(&mut self, _: &DraftRequest) -> Vec<Draft> {
        self.0
            .iter()
            .map(|call| Draft::new(vec![DraftTurn::new(vec![call.clone()], 0.2)]))
            .collect()
    }
}

struct Idle;

impl Policy for Idle {
    fn plan(&self, _: &View<'_>) -> Plan {
        Plan::default()
    }
}

#[test]
fn an_own_drafter_is_trained_on_the_other_folds_only() {
    let summary = run(|replay| replay.drafter(parrot)).unwrap();
    assert_eq!((summary.counts.calls_reused, summary.counts.calls), (4, 8));
}

#[test]
fn an_own_policy_decides_what_runs_early() {
    let summary = run(|replay| replay.drafter(parrot).policy(Idle)).unwrap();
    assert_eq!((summary.counts.speculations, summary.counts.calls), (0, 8));
}

#[test]
fn an_interrupt_stops_one_replay_and_not_the_next() {
    let interrupt = Interrupt::default();
    interrupt.trigger();
    assert_eq!(run(|replay| replay.interrupt(interrupt)).err(), Some(Failure::Interrupted));
    assert_eq!(run(|replay| replay).unwrap().trajectories, 4);
}

#[test]
fn warnings_go_to_the_caller() {
    let (warnings, method) =
        (Arc::new(Mutex::new(String::new())), Method::parse("validator = 'call-only'").unwrap());
    let seen = warnings.clone();
    run(|replay| replay.method(method).on_warning(move |line| *seen.lock().unwrap() += &line))
        .unwrap();
    assert!(warnings.lock().unwrap().contains("--validator has no effect"));
}

#[test]
fn a_shell_without_the_call_in_main_says_what_is_missing() {
    let failure = run(|replay| replay.shell(".")).unwrap_err().to_string();
    assert!(failure.contains("supervise_if_asked") || !cfg!(target_os = "linux"), "{failure}");
}
