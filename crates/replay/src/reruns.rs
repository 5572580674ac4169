//! Runs single steps and whole trajectories again, as the audit asks.

use std::iter::repeat;

use runahead_audit::{Conditions, Reruns, Step, TIMED_OUT};
use runahead_drafters::Oracle;
use runahead_engine::Settings;
use runahead_runtime::Failure;
use runahead_trajectory::{Trajectory, Turn};

use crate::arm::{ArmPlan, ArmRunner};
use crate::load::under_load;

pub(crate) struct Rerunner<'a, 'b> {
    pub(crate) runner: &'a mut ArmRunner<'b>,
    pub(crate) script: &'a [Turn],
    pub(crate) speculative: &'a [Step],
    pub(crate) serial: &'a [Step],
}

impl Reruns for Rerunner<'_, '_> {
    fn step(&mut self, step: usize, conditions: Conditions) -> Result<Option<Step>, Failure> {
        let mut calls = self.script.iter().flat_map(|turn| repeat(turn.speaker).zip(&turn.actions));
        let (speaker, action) = calls.nth(step).expect("the audit asks about a step of the script");
        // The turn lasts long enough for a fork to start, and its idle time is skipped.
        let actions = vec![action.clone()];
        let turn = Turn { speaker, actions, seconds: Some(0.1), ..Turn::default() };
        let script = Trajectory { turns: vec![turn], ..Trajectory::default() };
        let mut plan =
            ArmPlan { start: self.speculative[step].state.before.as_deref(), ..ArmPlan::default() };
        if conditions == Conditions::Forked {
            plan.settings = Settings::speculative();
            self.runner.provider.adapt(&mut plan.settings);
            plan.drafter = Some(Box::new(Oracle::new(&script)));
        }
        let rerun = within(conditions, || self.runner.run(&script.turns, plan))?.steps.pop();
        Ok(rerun.filter(|rerun| match conditions {
            Conditions::Idle | Conditions::NewSecond => true,
            Conditions::Busy => !is_new_time_out(rerun, &self.serial[step]),
            Conditions::Forked => rerun.is_served,
        }))
    }

    fn trajectory(&mut self, last: usize, conditions: Conditions) -> Result<Vec<Step>, Failure> {
        let counts = self.script.iter().map(|turn| turn.actions.len());
        let starts = counts.scan(0, |sum, count| Some(std::mem::replace(sum, *sum + count)));
        let script = &self.script[..starts.take_while(|&start| start <= last).count()];
        let mut steps = within(conditions, || self.runner.run(script, ArmPlan::default()))?.steps;
        if conditions == Conditions::Busy {
            let first =
                steps.iter().zip(self.serial).position(|(busy, idle)| is_new_time_out(busy, idle));
            steps.truncate(first.unwrap_or(steps.len()));
        }
        Ok(steps)
    }
}

fn within<T>(conditions: Conditions, run: impl FnOnce() -> T) -> T {
    conditions.wait_for_start();
    if conditions == Conditions::Busy { under_load(run) } else { run() }
}

/// A time-out that our own load caused must not excuse one in the speculative arm.
fn is_new_time_out(busy: &Step, idle: &Step) -> bool {
    let timed_out = |step: &Step| step.result.exit_code == Some(TIMED_OUT);
    timed_out(busy) && !timed_out(idle)
}
