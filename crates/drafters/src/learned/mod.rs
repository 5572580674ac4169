//! The default drafter, which learns from recorded runs to guess the actor's next turn.
//!
//! A run's `history` is reduced to `facts` and to the `values` that it has mentioned. From those,
//! the sources `transitions`, `episodes`, `context` and `dataflow` each propose next turns. The
//! run's own earlier turns and their `variations` are proposed too. `candidates` records what every
//! source says of each proposal as its `features`, and the `gradient_booster` turns those into one
//! chance. `results` guesses what a call will return.

mod candidates;
mod chances;
mod context;
mod dataflow;
mod derivation;
mod digest;
mod episodes;
mod examples;
mod facts;
mod features;
mod filling;
mod gradient_booster;
mod history;
mod model;
mod results;
mod source;
mod support;
mod templates;
mod tokens;
mod transitions;
mod values;
mod variations;

use std::sync::Arc;

use runahead_engine::{Draft, DraftTurn, Drafter, Guess};
use runahead_trajectory::{Call, Turn};

use digest::Digest;
pub use examples::TrainingRun;
use history::History;
pub(crate) use model::Model;
pub use source::Source;

/// At most this many ranked guesses of one turn are offered.
const BEAM: usize = 12;

/// A variation of a slow command is given at least this chance.
const LONG_SHOT: f64 = 0.04;

pub(crate) struct Learned {
    model: Arc<Model>,
    history: History,
    /// Digests are cached, because a guessed turn is asked about repeatedly and then often
    /// committed.
    recent: Vec<Arc<Digest>>,
}

impl Learned {
    /// `actor` is the name of the model whose calls are guessed.
    pub(crate) fn new(model: Arc<Model>, actor: Option<&str>) -> Self {
        Self { model, history: History::new(actor), recent: Vec::new() }
    }

    fn digest(&mut self, turn: &Arc<Turn>) -> Arc<Digest> {
        const KEPT: usize = 64;
        if let Some(known) = self.recent.iter().rev().find(|known| Arc::ptr_eq(&known.turn, turn)) {
            return known.clone();
        }
        self.recent.drain(..self.recent.len().saturating_sub(KEPT));
        self.recent.push(Digest::new(turn.clone()).into());
        self.recent[self.recent.len() - 1].clone()
    }

    /// Returns the history after some guessed turns. It is a copy, so that nothing is learned from
    /// a turn that is not committed.
    fn after(&mut self, ahead: &[Arc<Turn>]) -> History {
        let mut history = self.history.clone();
        ahead.iter().for_each(|turn| history.push(self.digest(turn)));
        history
    }
}

impl Drafter for Learned {
    fn commit(&mut self, turn: &Arc<Turn>) {
        let digest = self.digest(turn);
        self.history.push(digest);
    }

    fn draft(&mut self, ahead: &[Arc<Turn>]) -> Vec<Draft> {
        let (history, silence) = (self.after(ahead), self.model.silence(&self.history));
        let no_reasoning = self.model.no_reasoning(&self.history);
        let guesses = self.model.rank(&history).into_iter().filter(|(calls, _)| !calls.is_empty());
        let draft = |(calls, chance)| {
            let mut turn = DraftTurn::new(calls, chance);
            (turn.silence, turn.no_reasoning) = (silence, no_reasoning);
            Draft::new(vec![turn])
        };
        let mut guesses = Vec::from_iter(guesses.take(BEAM));
        // A guess is worth its chance times its duration, so a long shot pays where it is slow.
        for calls in variations::of_slow_commands(&history).map(|call| vec![call]) {
            let known = guesses.extract_if(.., |(guessed, _)| *guessed == calls).next();
            guesses.push((calls, known.map_or(LONG_SHOT, |(_, chance)| chance.max(LONG_SHOT))));
        }
        guesses.into_iter().map(draft).collect()
    }

    fn guess(&mut self, ahead: &[Arc<Turn>], calls: &[Call]) -> Option<Guess> {
        let history = self.after(ahead);
        self.model.results.guess(&history, calls)
    }
}

#[cfg(test)]
mod tests;
