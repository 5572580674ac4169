//! Adds an agent's latest slow commands to a drafter's guesses, since agents tend to run those
//! again.

use std::collections::VecDeque;
use std::sync::Arc;

use runahead_engine::{Draft, DraftTurn, QUICK_CALL_SECONDS};
use runahead_runtime::{DraftRequest, Drafter};
use runahead_trajectory::{Call, Turn};

use crate::agent::EDIT;

/// This many of the latest slow commands are proposed.
const REMEMBERED: usize = 3;

pub(crate) struct SlowCommands {
    drafter: Box<dyn Drafter>,
    /// The latest slow commands with their seconds, newest first.
    latest: VecDeque<(Call, f64)>,
    /// For each position in `latest`, this counts how often its command came next, and how often
    /// the position was filled.
    record: [(u32, u32); REMEMBERED],
    follows_edit: bool,
}

impl SlowCommands {
    pub(crate) fn new(drafter: Box<dyn Drafter>) -> Self {
        Self { drafter, latest: VecDeque::new(), record: Default::default(), follows_edit: false }
    }
}

impl Drafter for SlowCommands {
    fn commit(&mut self, turn: &Arc<Turn>) {
        let is_edit = turn.calls().any(|call| call.name() == EDIT);
        // A long row of edits would push the commands out of the drafter's sight.
        if !(std::mem::replace(&mut self.follows_edit, is_edit) && is_edit) {
            self.drafter.commit(turn);
        }
        for action in turn.actions.iter().filter(|_| !is_edit) {
            for ((call, _), (hits, tries)) in self.latest.iter().zip(&mut self.record) {
                (*hits, *tries) = (*hits + u32::from(*call == action.call), *tries + 1);
            }
            // A command that was served early took no time, but is as slow as before.
            let known = self.latest.iter().position(|(call, _)| *call == action.call);
            let before = known.and_then(|position| self.latest.remove(position));
            let seconds =
                before.map_or(0.0, |(_, seconds)| seconds).max(action.tool_seconds.unwrap_or(0.0));
            if seconds > QUICK_CALL_SECONDS {
                self.latest.push_front((action.call.clone(), seconds));
                self.latest.truncate(REMEMBERED);
            }
        }
    }

    fn draft(&mut self, request: &DraftRequest) -> Vec<Draft> {
        let mut drafts = self.drafter.draft(request);
        let is_command = |turn: &DraftTurn| turn.calls.iter().all(|call| call.name() == "bash");
        drafts.retain(|draft| draft.turns.iter().all(is_command));
        let proposals =
            self.latest.iter().zip(self.record).zip(1..).filter(|_| request.ahead().is_empty());
        for (((call, seconds), (hits, tries)), rank) in proposals {
            // Before any evidence, the newest gets one chance in three, and older ones fewer.
            let chance = f64::from(hits + 1) / f64::from(tries + 3 * rank * rank);
            let mut turn = DraftTurn::new(vec![call.clone()], chance);
            turn.seconds = Some(*seconds);
            drafts.push(Draft::new(vec![turn]));
        }
        drafts
    }
}
