//! Divides a run's time between the model and the tools, as far as its log allows.

use runahead_analysis::TIMED_OUT;
use runahead_trajectory::{Action, Speaker, Trajectory, Turn};

use crate::Assumptions;

/// Fewer tokens say little about a model's pace, where times are in whole seconds.
const ENOUGH_TOKENS: u64 = 100;

/// Whether the log gives the model's time and the tools' apart.
pub(crate) fn is_timed(run: &Trajectory) -> bool {
    let actions = || run.actor_turns().flat_map(|turn| &turn.actions);
    let (all, timed) =
        (actions().count(), actions().filter(|it| it.tool_seconds.is_some()).count());
    // A run's last call often has no result.
    run.actor_turns().all(|turn| turn.seconds.is_some() && !turn.seconds_include_tools)
        && timed * 10 >= all.saturating_sub(usize::from(timed > 0)) * 9
}

pub(crate) struct Timing {
    assumptions: Assumptions,
    time_limit: Option<f64>,
    /// The fewest seconds a token of any turn, tools included.
    fastest_pace: f64,
}

impl Timing {
    pub(crate) fn new(run: &Trajectory, assumptions: Assumptions) -> Self {
        let pace = |turn: &Turn| {
            let tokens = turn.completion_tokens.filter(|&it| it >= ENOUGH_TOKENS)?;
            Some(turn.seconds.filter(|_| !turn.seconds_estimated)? / tokens as f64)
        };
        let fastest_pace = run.actor_turns().filter_map(pace).reduce(f64::min).unwrap_or(0.0);
        Self { assumptions, time_limit: run.shell.time_limit_seconds, fastest_pace }
    }

    /// The model's latency, or a person's wait.
    pub(crate) fn seconds(&self, turn: &Turn) -> f64 {
        let assumed =
            if turn.speaker == Speaker::Actor { self.assumptions.model_seconds } else { 0.0 };
        let seconds = turn.seconds.unwrap_or(assumed);
        let tools = turn.actions.iter().filter(|_| turn.seconds_include_tools);
        (seconds - tools.map(|action| self.tool_seconds(turn, action)).sum::<f64>()).max(0.0)
    }

    /// What the log states, or else what is assumed.
    pub(crate) fn tool_seconds(&self, turn: &Turn, action: &Action) -> f64 {
        let least = self.least(turn, action);
        action.tool_seconds.unwrap_or(self.assumptions.tool_seconds.unwrap_or(0.0).max(least))
    }

    pub(crate) fn least(&self, turn: &Turn, action: &Action) -> f64 {
        let has_timed_out =
            action.result.as_ref().is_some_and(|it| it.exit_code == Some(TIMED_OUT));
        // A command can end with that code under a shorter limit of its own.
        let fits = |limit: &f64| turn.seconds_include_tools && turn.seconds >= Some(*limit);
        action
            .tool_seconds
            .or(self.time_limit.filter(fits).filter(|_| has_timed_out))
            .unwrap_or(0.0)
    }

    /// If the model never wrote faster than in the run's fastest turn.
    pub(crate) fn most(&self, turn: &Turn, action: &Action) -> f64 {
        let merged = turn.seconds.filter(|_| turn.seconds_include_tools).map(|seconds| {
            let writing = self.fastest_pace * turn.completion_tokens.unwrap_or(0) as f64;
            ((seconds - writing) / turn.actions.len() as f64).max(self.least(turn, action))
        });
        action.tool_seconds.or(merged).unwrap_or_else(|| self.tool_seconds(turn, action))
    }
}
