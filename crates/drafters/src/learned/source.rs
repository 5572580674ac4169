//! Names the ways of guessing that can be turned on and off.

/// A source is a way of guessing that the default drafter can draw on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Proposes what followed the same calls and results in training.
    Transitions,
    /// Proposes what followed the most similar moments of training.
    Episodes,
    /// Proposes the turns that a logistic regression on the facts of the history favours.
    Context,
    /// Proposes templates whose arguments are taken from the history.
    Dataflow,
    /// Proposes the run's own earlier turns and habits.
    Repeats,
    /// Lowers the weight of a guess where this run has gone another way in the same place.
    Suppression,
}

impl Source {
    /// Each of these sources improves on the others, in the ablation in docs/figures.md.
    pub const DEFAULT: [Self; 4] =
        [Self::Transitions, Self::Context, Self::Dataflow, Self::Repeats];
}
