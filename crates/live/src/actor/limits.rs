//! When a run has gone on for long enough.

use runahead_audit::TIMED_OUT;
use runahead_trajectory::{Action, Turn};

use crate::conversation::Conversation;
use crate::gate::{Gate, Ruling};
use crate::options::Limits;
use crate::status::{End, Status};
use crate::toolbox::GIVE_UP;

/// A loop is a cycle of up to so many turns, gone through so many times with the same results.
const LONGEST_CYCLE: usize = 4;
const ROUNDS: usize = 4;

impl Limits {
    /// Whether another turn may be asked for.
    pub(super) fn before_turn(&self, conversation: &Conversation) -> Option<End> {
        let (turns, tokens) = (conversation.actor_turns().count(), conversation.spent.total());
        if self.token_budget.is_some_and(|budget| tokens >= budget) {
            return Some((Status::TokenBudget, format!("{tokens} tokens are spent")));
        }
        (turns >= self.max_turns)
            .then(|| (Status::IterationLimit, format!("{turns} turns are taken")))
    }

    /// Whether the turn that has just been committed ends the run.
    pub(super) fn after_turn(&self, conversation: &Conversation, gate: &Gate) -> Option<End> {
        let recent = || conversation.actor_turns().rev();
        let last = recent().next()?;
        let is_sound = |action: &&Action| matches!(gate.rule(&action.call), Ruling::Allowed);
        if let Some(it) = last.actions.iter().filter(is_sound).find(|it| it.call.name() == GIVE_UP)
        {
            return Some((
                Status::Blocked,
                it.call.arguments()["reason"].as_str().unwrap_or_default().into(),
            ));
        }
        let is_malformed = |turn: &&Turn| !turn.actions.iter().all(|it| is_sound(&it));
        if let count = recent().take_while(is_malformed).count()
            && count > self.schema_retries
        {
            return Some((
                Status::ToolErrors,
                format!("{count} turns in a row had a malformed call"),
            ));
        }
        let code =
            |action: &Action| action.result.as_ref().and_then(|it| it.exit_code).unwrap_or(0);
        let timed_out =
            |it: &&Action| code(it) == TIMED_OUT && it.tool_seconds >= self.tool_timeout;
        let time_outs = recent().flat_map(|turn| &turn.actions).filter(timed_out).count();
        if time_outs >= self.max_tool_timeouts && last.actions.iter().any(|it| timed_out(&it)) {
            return Some((
                Status::ToolTimeout,
                format!("{time_outs} calls took over {} s", self.tool_timeout?),
            ));
        }
        let has_failed =
            |turn: &&Turn| !turn.actions.is_empty() && turn.actions.iter().all(|it| code(it) != 0);
        if let count = recent().take_while(has_failed).count()
            && count >= self.max_tool_errors
        {
            return Some((
                Status::ToolErrors,
                format!("every call failed in {count} turns in a row"),
            ));
        }
        let cycle = cycle(&Vec::from_iter(recent().take(LONGEST_CYCLE * ROUNDS)))?;
        Some((
            Status::LoopDetected,
            format!("the last {cycle} turns' calls and results came {ROUNDS} times"),
        ))
    }
}

fn cycle(newest_first: &[&Turn]) -> Option<usize> {
    let is_repeat = |(one, other): (&&Turn, &&Turn)| {
        let steps = |turn: &Turn| {
            Vec::from_iter(turn.actions.iter().map(|it| (it.call.clone(), it.result.clone())))
        };
        !one.actions.is_empty() && steps(one) == steps(other)
    };
    (1..=LONGEST_CYCLE).find(|&length| {
        let window = newest_first.get(..length * ROUNDS);
        window.is_some_and(|turns| turns.iter().zip(&turns[length..]).all(is_repeat))
    })
}
