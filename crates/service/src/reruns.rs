//! Adds to a drafter what holds for any agent in a shell: a slow command is worth running again.

use std::collections::VecDeque;
use std::sync::Arc;

use runahead_engine::{Draft, DraftTurn, Drafter};
use runahead_trajectory::{Call, Turn};

use crate::agent::EDIT;

const SLOW_SECONDS: f64 = 0.15;

/// The least chances of the latest slow commands, newest first.
const CHANCES: [f64; 3] = [0.3, 0.1, 0.05];

pub(crate) struct Reruns {
    drafter: Box<dyn Drafter>,
    /// Newest first.
    slow: VecDeque<Call>,
    follows_edit: bool,
}

impl Reruns {
    pub(crate) fn new(drafter: Box<dyn Drafter>) -> Self {
        Self { drafter, slow: VecDeque::new(), follows_edit: false }
    }
}

impl Drafter for Reruns {
    fn commit(&mut self, turn: &Arc<Turn>) {
        let is_edit = turn.calls().any(|call| call.name() == EDIT);
        // A long row of edits would push the commands out of the drafter's sight.
        if !(std::mem::replace(&mut self.follows_edit, is_edit) && is_edit) {
            self.drafter.commit(turn);
        }
        for action in &turn.actions {
            // One that was served early took no time, but is as slow as before.
            let known = self
                .slow
                .iter()
                .position(|it| *it == action.call)
                .and_then(|it| self.slow.remove(it));
            if known.is_some() || action.tool_seconds > Some(SLOW_SECONDS) {
                self.slow.push_front(action.call.clone());
                self.slow.truncate(CHANCES.len());
            }
        }
    }

    fn draft(&mut self, ahead: &[Arc<Turn>]) -> Vec<Draft> {
        let mut drafts = self.drafter.draft(ahead);
        drafts.retain(|it| it.turns.iter().flat_map(|it| &it.calls).all(|it| it.name() == "bash"));
        for (call, least) in self.slow.iter().zip(CHANCES).filter(|_| ahead.is_empty()) {
            let calls = vec![call.clone()];
            match drafts
                .iter_mut()
                .filter_map(|it| it.turns.first_mut())
                .find(|it| it.calls == calls)
            {
                Some(known) => known.chance = known.chance.max(least),
                None => drafts.push(Draft::new(vec![DraftTurn::new(calls, least)])),
            }
        }
        drafts
    }
}
