//! Spends tool slots and actor slots on the guesses that are likeliest to be used.
//!
//! A lookahead costs one request and saves about one latency, and a speculation costs and saves
//! about its own duration. So the expected saving per cost is the chance of being used, and the
//! scheduler ranks by that. It plans afresh after every input; the tree is small.

mod actor_slots;
mod tool_slots;
mod wishes;

use crate::Engine;
pub(crate) use actor_slots::Budget;
pub(crate) use tool_slots::PinnedChain;

/// Work in progress gives way only to work that is this many times likelier.
const PREEMPT: f64 = 3.0;

/// While the actor is on a turn that nothing foresaw, or in a run of mostly such turns, a lookahead
/// can save about a whole latency, and waiting will not make it any likelier. So it then needs only
/// this share of the least chance, unless the drafter has lost half its trust.
const AFTER_A_MISS: f64 = 0.1;

impl Engine {
    pub(crate) fn schedule(&mut self) {
        self.start_pinned();
        let mut wishes = self.wishes();
        self.clear_fallen();
        self.spend_actor_slots(wishes.requests);
        self.spend_tool_slots(wishes.speculations, &mut wishes.in_use);
        if self.verifier.is_none() {
            self.tidy_pool(&wishes.in_use);
        }
    }
}
