//! Builds steps by hand, and plays back scripted reruns of them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use runahead_audit::{Conditions, Excuse, Judgement, Reruns, Step, Verdict, audit};
use runahead_runtime::{Failure, Item, State};
use runahead_trajectory::Observation;

/// The scripted replays began at 2025-03-01 10:00:30 UTC.
pub(crate) fn began() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_740_823_230)
}

/// A step that printed `output` and changed nothing.
pub(crate) fn printing(output: &str) -> Step {
    let result = Observation { content: output.into(), exit_code: Some(0) };
    let state = State { before: Some("snapshot".into()), ..State::default() };
    Step { follows_speculation: true, is_served: true, ..Step::new(result, state, began()) }
}

/// A silent step after which these paths have these contents.
pub(crate) fn leaving(files: &[(&str, &str)]) -> Step {
    let mut step = printing("");
    for &(path, content) in files {
        let item = Item { content: content.into(), ..Item::default() };
        step.state.items.insert(path.into(), Some(item));
    }
    step
}

/// Gives its runs in turn, and starts over when it has given them all.
#[derive(Default)]
pub(crate) struct Script {
    /// Reruns of whichever step the audit asks about.
    pub(crate) steps: Vec<Step>,
    /// What that step gives on fresh forks.
    pub(crate) forks: Vec<Step>,
    /// Whole serial runs. The first is the serial arm.
    pub(crate) runs: Vec<Vec<Step>>,
}

impl Script {
    pub(crate) fn judge(mut self, speculative: &[Step]) -> Vec<Judgement> {
        audit(speculative, self.runs[0].clone(), began(), &mut self).unwrap()
    }
}

impl Reruns for Script {
    fn step(&mut self, _: usize, conditions: Conditions) -> Result<Option<Step>, Failure> {
        let steps =
            if conditions == Conditions::Forked { &mut self.forks } else { &mut self.steps };
        let turn = steps.len().min(1);
        steps.rotate_left(turn);
        Ok(steps.first().cloned())
    }

    fn trajectory(&mut self, _: usize, _: Conditions) -> Result<Vec<Step>, Failure> {
        self.runs.rotate_left(1);
        Ok(self.runs[0].clone())
    }
}

/// Judges a run of one step, whose serial runs give each of `serial` in turn.
pub(crate) fn judge(serial: Vec<Step>, speculative: Step) -> Judgement {
    let runs = serial.iter().map(|step| vec![step.clone()]).collect();
    Script { steps: serial, forks: Vec::new(), runs }.judge(&[speculative]).remove(0)
}

#[track_caller]
pub(crate) fn assert_excused(judgement: &Judgement, expected: &[Excuse]) {
    let rules = Vec::from_iter(judgement.excuses.iter().map(|excused| excused.rule));
    assert_eq!((judgement.verdict, &rules[..]), (Verdict::Noise, expected), "{judgement:?}");
}

#[track_caller]
pub(crate) fn assert_caught(judgement: &Judgement) {
    assert_eq!(judgement.verdict, Verdict::FalseAccept, "{judgement:?}");
}
