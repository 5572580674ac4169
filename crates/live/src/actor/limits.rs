//! Decides when a run has reached one of its limits.

use runahead_audit::TIMED_OUT;
use runahead_trajectory::{Action, Turn};

use crate::conversation::Conversation;
use crate::gate::{Gate, Ruling};
use crate::options::Limits;
use crate::status::{End, Status};
use crate::toolbox::GIVE_UP;

/// A loop is a cycle of up to `LONGEST_CYCLE` turns that comes `ROUNDS` times with the same
/// results.
const LONGEST_CYCLE: usize = 4;
const ROUNDS: usize = 4;

impl Limits {
    /// Returns the run's ending if no further turn may be asked for.
    pub(super) fn before_turn(&self, conversation: &Conversation) -> Option<End> {
        let (turns, tokens) = (conversation.actor_turns().count(), conversation.spent.total());
        if self.token_budget.is_some_and(|budget| tokens >= budget) {
            return Some((Status::TokenBudget, format!("{tokens} tokens are spent")));
        }
        (turns >= self.max_turns)
            .then(|| (Status::IterationLimit, format!("{turns} turns are taken")))
    }

    /// Returns the run's ending if the turn that has just been committed ends it.
    pub(super) fn after_turn(&self, conversation: &Conversation, gate: &Gate) -> Option<End> {
        let recent = || conversation.actor_turns().rev();
        let last = recent().next()?;
        let is_allowed = |action: &Action| matches!(gate.rule(&action.call), Ruling::Allowed);
        let gives_up = |action: &&Action| action.call.name() == GIVE_UP && is_allowed(action);
        if let Some(Action { call, .. }) = last.actions.iter().find(gives_up) {
            let reason = call.arguments()["reason"].as_str().unwrap_or_default();
            return Some((Status::Blocked, reason.into()));
        }
        let malformed = recent().take_while(|turn| !turn.actions.iter().all(is_allowed)).count();
        if malformed > self.schema_retries {
            let cause = format!("{malformed} turns in a row had a malformed call");
            return Some((Status::ToolErrors, cause));
        }
        let code = |action: &Action| action.result.as_ref()?.exit_code;
        let timed_out = |action: &&Action| {
            code(action) == Some(TIMED_OUT) && action.tool_seconds >= self.tool_timeout
        };
        let time_outs = recent().flat_map(|turn| &turn.actions).filter(timed_out).count();
        if time_outs >= self.max_tool_timeouts
            && last.actions.iter().any(|action| timed_out(&action))
        {
            let cause = format!("{time_outs} calls took over {} s", self.tool_timeout?);
            return Some((Status::ToolTimeout, cause));
        }
        let has_failed = |action: &Action| code(action).is_some_and(|code| code != 0);
        let all_failed =
            |turn: &&Turn| !turn.actions.is_empty() && turn.actions.iter().all(has_failed);
        let failed = recent().take_while(all_failed).count();
        if failed >= self.max_tool_errors {
            let cause = format!("every call failed in {failed} turns in a row");
            return Some((Status::ToolErrors, cause));
        }
        let cycle = cycle(&Vec::from_iter(recent().take(LONGEST_CYCLE * ROUNDS)))?;
        let cause = format!("the last {cycle} turns' calls and results came {ROUNDS} times");
        Some((Status::LoopDetected, cause))
    }
}

fn cycle(newest_first: &[&Turn]) -> Option<usize> {
    let step = |action: &Action| (action.call.clone(), action.result.clone());
    let is_repeat = |(one, other): (&&Turn, &&Turn)| {
        !one.actions.is_empty() && one.actions.iter().map(step).eq(other.actions.iter().map(step))
    };
    (1..=LONGEST_CYCLE).find(|&length| {
        let window = newest_first.get(..length * ROUNDS);
        window.is_some_and(|turns| turns.iter().zip(&turns[length..]).all(is_repeat))
    })
}
