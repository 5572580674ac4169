//! One run of an audit log, retold for a reader: what was decided and why, and what happened when.

mod decisions;
mod timeline;

use crate::{Identity, Line, Measures, Note, Record};
use decisions::Decisions;
pub use decisions::{Decision, Ruling};
use timeline::Timeline;
pub use timeline::{Activity, Lane, Span};

#[derive(Debug, Clone)]
pub struct Story {
    pub id: String,
    pub identity: Identity,
    pub measures: Measures,
    pub decisions: Vec<Decision>,
    /// The serial arm's come first.
    pub lanes: Vec<Lane>,
}

impl Story {
    /// Whether a user who names `task` means this run.
    pub fn is_of(&self, task: &str) -> bool {
        self.id == task || self.identity.task == task
    }
}

/// A run's lines stand together in a log, so only one run is ever open.
#[derive(Default)]
pub struct Teller {
    decisions: Decisions,
    timeline: Timeline,
}

impl Teller {
    /// Returns the story that this line ends.
    pub fn add(&mut self, line: &Line) -> Option<Story> {
        self.decisions.add(&line.record);
        self.timeline.add(&line.record);
        let Record::Note(Note::End { identity, measures }) = &line.record else { return None };
        let Self { decisions, timeline } = std::mem::take(self);
        let decisions = decisions.finish();
        Some(Story {
            id: line.run.clone(),
            identity: (**identity).clone(),
            measures: *measures,
            lanes: timeline.finish(&decisions),
            decisions,
        })
    }
}
