//! Reads the recording. It is the one drafter that may peek, and only gives the ceiling.

use std::sync::Arc;

use runahead_engine::{Draft, DraftTurn, Guess};
use runahead_runtime::{DraftRequest, Drafter};
use runahead_trajectory::{Call, Speaker, Trajectory, Turn};

/// How far its chains run ahead where no result is needed to go on.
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
        self.turns
            .iter()
            .skip(self.committed + ahead.len())
            .take_while(|turn| turn.speaker == Speaker::Actor)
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
        Some(Guess {
            results: turn
                .actions
                .iter()
                .map(|action| action.result.clone())
                .collect::<Option<_>>()?,
            chance: 1.0,
        })
    }
}
