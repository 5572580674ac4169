//! Guesses, and the things that make them.

use std::sync::Arc;

use runahead_trajectory::{Call, Observation, Turn};

/// Guesses what the actor will do. One serves one run, on a thread of its own, and is told nothing
/// that a live run would not know yet.
pub trait Drafter: Send {
    /// A turn has joined the committed history.
    fn commit(&mut self, turn: &Arc<Turn>);

    /// Guesses what follows the committed history and then the turns in `ahead`.
    fn draft(&mut self, ahead: &[Arc<Turn>]) -> Vec<Draft>;

    /// Guesses what `calls` will return if they come next.
    fn guess(&mut self, _ahead: &[Arc<Turn>], _calls: &[Call]) -> Option<Guess> {
        None
    }

    /// Hands over what has happened since the last time, for a drafter that asks a model or a program.
    fn take_reports(&mut self) -> Vec<DrafterReport> {
        Vec::new()
    }
}

/// News of a model or a program that drafts. It is logged and counted, and changes no decision.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum DrafterReport {
    Asked,
    /// A request gave nothing, for this cause.
    Failed(String),
}

/// A chain of guessed turns.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Draft {
    pub turns: Vec<DraftTurn>,
    /// It always runs, and its results are kept until they are used or invalid.
    pub is_pinned: bool,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DraftTurn {
    pub calls: Vec<Call>,
    /// The chance that the actor makes these calls, given that all before them was right.
    pub chance: f64,
    /// The chance that it makes them without prose.
    pub silence: f64,
    /// The chance that it makes them without reasoning. If the drafter has no view, the engine takes
    /// the share of such turns in the run so far.
    pub no_reasoning: Option<f64>,
}

impl Draft {
    pub fn new(turns: Vec<DraftTurn>) -> Self {
        Self { turns, is_pinned: false }
    }
}

impl DraftTurn {
    pub fn new(calls: Vec<Call>, chance: f64) -> Self {
        Self { calls, chance, silence: 1.0, no_reasoning: None }
    }
}

/// Guessed results, one for each call of a turn.
#[derive(Debug, Clone, PartialEq)]
pub struct Guess {
    pub results: Vec<Observation>,
    pub chance: f64,
}

/// Says which guessed steps may be committed without the actor.
pub trait Macros: Send + Sync {
    /// How many calls of `queue` go on a macro that `confirmed` is part of.
    fn steps_after(&self, confirmed: &Call, queue: &[&Call]) -> usize;
}
