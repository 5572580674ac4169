//! Offers the chains of a `--drafts` file, to force a particular speculation.

use std::sync::Arc;

use runahead_engine::{Draft, DraftTurn, Drafter};
use runahead_trajectory::{Call, Speaker, Turn};
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
pub struct Script(Vec<Chain>);

/// One call a turn, offered once `turn` of the actor's turns are committed.
#[derive(Debug, Clone, Deserialize)]
struct Chain {
    turn: usize,
    calls: Vec<Call>,
}

pub(crate) struct Scripted {
    waiting: Vec<Chain>,
    committed: usize,
}

impl Scripted {
    pub(crate) fn new(script: &Script) -> Self {
        Self { waiting: script.0.clone(), committed: 0 }
    }
}

impl Drafter for Scripted {
    fn commit(&mut self, turn: &Arc<Turn>) {
        self.committed += usize::from(turn.speaker == Speaker::Actor);
    }

    fn draft(&mut self, ahead: &[Arc<Turn>]) -> Vec<Draft> {
        let due = self.waiting.extract_if(.., |chain| chain.turn <= self.committed);
        let drafts = due.map(|chain| {
            // A chain that lookahead has overtaken still runs, but is no guess about this history.
            let chance = if chain.turn == self.committed && ahead.is_empty() { 1.0 } else { 0.0 };
            let mut draft = Draft::new(
                chain.calls.into_iter().map(|call| DraftTurn::new(vec![call], chance)).collect(),
            );
            draft.is_pinned = true;
            draft
        });
        drafts.collect()
    }
}
