//! Runs pinned drafts, which force a particular speculation whatever the policy would choose.

use std::collections::VecDeque;

use runahead_trajectory::Call;

use crate::state::State;
use crate::{Draft, SpeculationId};

pub(crate) struct PinnedChain {
    waiting: VecDeque<Call>,
    started: Vec<SpeculationId>,
}

impl PinnedChain {
    pub(crate) fn new(draft: &Draft) -> Self {
        let waiting = draft.turns.iter().flat_map(|turn| turn.calls.clone()).collect();
        Self { waiting, started: Vec::new() }
    }

    /// Starts the next call once those before it have finished. Returns whether any call is left.
    pub(crate) fn advance(&mut self, state: &mut State) -> bool {
        let mut parents = Vec::new();
        for link in self.started.iter().filter_map(|&id| state.pool.get(id)) {
            let Some(finished) = &link.finished else { return true };
            parents.extend(finished.wrote.then_some(link.id));
        }
        if let Some(call) = self.waiting.pop_front_if(|_| make_room(state)) {
            let State { pool, settings, now, out, .. } = state;
            let speculation = pool.start(call, parents, 1.0, *now, settings, out);
            self.started.extend(speculation.map(|speculation| {
                speculation.is_pinned = true;
                speculation.id
            }));
        }
        !self.waiting.is_empty()
    }
}

/// Returns whether a tool slot is free, if need be after stopping a speculation that is not pinned.
fn make_room(state: &mut State) -> bool {
    if !state.can_fork() || state.running().count() < state.settings.tool_slots {
        return state.can_fork();
    }
    let victim = state.running().find(|early| !early.is_pinned).map(|early| early.id);
    victim.map(|id| state.preempt(id)).is_some()
}
