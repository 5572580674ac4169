//! The default drafter: several ways of guessing, and a ranker that has learned how far to trust each.
//!
//! A run's `history` is boiled down to `facts` and to the `values` that it has mentioned. From those,
//! `transitions`, `episodes`, `context` and `dataflow` each propose next turns, as do the run's own
//! past and its `variations`. `candidates` gathers what all of them say of each proposal as its
//! `features`, and the `ranker` makes a chance of those. `results` guesses what a call returns.

mod candidates;
mod context;
mod dataflow;
mod derivation;
mod digest;
mod episodes;
mod facts;
mod features;
mod filling;
mod history;
mod model;
mod ranker;
mod results;
mod templates;
mod tokens;
mod transitions;
mod values;
mod variations;

use std::sync::Arc;

use runahead_engine::{Draft, DraftTurn, Drafter, Guess};
use runahead_trajectory::{Call, Turn};

use digest::Digest;
use history::History;
pub(crate) use model::Model;
pub use model::{Source, TrainingRun};

/// How many guesses of one turn are offered.
const BEAM: usize = 12;

/// The least chance that a variation of a slow command is given.
const LONG_SHOT: f64 = 0.04;

pub(crate) struct Learned {
    model: Arc<Model>,
    history: History,
    /// Guessed turns are asked about again and again, and most are then committed.
    recent: Vec<Arc<Digest>>,
}

impl Learned {
    /// `actor` is the name of the model whose calls are guessed.
    pub(crate) fn new(model: Arc<Model>, actor: Option<&str>) -> Self {
        Self { model, history: History::new(actor), recent: Vec::new() }
    }

    fn digest(&mut self, turn: &Arc<Turn>) -> Arc<Digest> {
        const KEPT: usize = 64;
        if let Some(known) = self.recent.iter().rev().find(|it| Arc::ptr_eq(&it.turn, turn)) {
            return known.clone();
        }
        self.recent.drain(..self.recent.len().saturating_sub(KEPT));
        self.recent.push(Digest::new(turn.clone()).into());
        self.recent[self.recent.len() - 1].clone()
    }

    /// Guessed turns go into a copy, so that nothing is learned from what is not committed.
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
            let known = guesses.extract_if(.., |it| it.0 == calls).next();
            guesses.push((calls, known.map_or(LONG_SHOT, |it| it.1.max(LONG_SHOT))));
        }
        guesses.into_iter().map(draft).collect()
    }

    fn guess(&mut self, ahead: &[Arc<Turn>], calls: &[Call]) -> Option<Guess> {
        let history = self.after(ahead);
        self.model.results.guess(&history, calls)
    }
}
