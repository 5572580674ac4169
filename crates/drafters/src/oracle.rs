//! Drafts by reading the recording. No other drafter may do so, and this one serves only to measure
//! the highest possible speedup.

use std::sync::Arc;

use runahead_engine::{Draft, DraftTurn, Guess};
use runahead_runtime::{DraftRequest, Drafter};
use runahead_trajectory::{Call, Speaker, Trajectory, Turn};

/// A chain has at most this many turns. The oracle needs no result to continue one.
const CHAIN: usize = 16;

pub struct Oracle {
    turns: Vec<Turn>,
    committed: usize,
}

impl Oracle {
    pub fn new(trajectory: &Trajectory) -> Self {
        Self { turns: trajectory.turns.clone(), committed: 0 }
    }

    fn coming(&self, ahead: &[Arc<Turn>]) -> impl Iterator<Item = &Turn> {
        let later = self.turns.iter().skip(self.committed + ahead.len());
        later.take_while(|turn| turn.speaker == Speaker::Actor)
    }
}

impl Drafter for Oracle {
    fn commit(&mut self, _: &Arc<Turn>) {
        self.committed += 1;
    }

    fn draft(&mut self, request: &DraftRequest) -> Vec<Draft> {
        let turns = self.coming(request.ahead()).take(CHAIN).map(|turn| {
            let mut draft = DraftTurn::new(turn.calls().cloned().collect(), 1.0);
            draft.silence = if turn.text.is_empty() { 1.0 } else { 0.0 };
            draft.no_reasoning = Some(if turn.reasoning.is_none() { 1.0 } else { 0.0 });
            draft
        });
        vec![Draft::new(turns.collect())]
    }

    fn guess(&mut self, request: &DraftRequest, calls: &[Call]) -> Option<Guess> {
        let turn = self.coming(request.ahead()).next().filter(|turn| turn.calls().eq(calls))?;
        let results = turn.actions.iter().map(|action| action.result.clone());
        Some(Guess { results: results.collect::<Option<_>>()?, chance: 1.0 })
    }
}
