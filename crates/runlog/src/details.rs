//! Collects the details of one run from an audit log: what was decided and why, and what happened
//! when. `runahead audit` and `runahead report` show them.

mod decisions;
mod timeline;

use crate::{Identity, Line, Measures, Note, Record};
use decisions::Decisions;
pub use decisions::{Decision, DecisionKind};
use timeline::Timeline;
pub use timeline::{Activity, Lane, Span};

#[derive(Debug, Clone)]
pub struct RunDetails {
    pub id: String,
    pub identity: Identity,
    pub measures: Measures,
    pub decisions: Vec<Decision>,
    /// The lane of the serial arm comes first.
    pub lanes: Vec<Lane>,
}

impl RunDetails {
    /// Returns whether `task` is the id of this run or the name of its task.
    pub fn is_of(&self, task: &str) -> bool {
        self.id == task || self.identity.task == task
    }
}

/// A builder takes the lines of a log in order. The lines of a run are contiguous, so it holds only
/// one run at a time.
#[derive(Default)]
pub struct DetailsBuilder {
    decisions: Decisions,
    timeline: Timeline,
}

impl DetailsBuilder {
    /// Adds a line. If it is the last line of a run, this returns that run's details.
    pub fn add(&mut self, line: &Line) -> Option<RunDetails> {
        self.decisions.add(&line.record);
        self.timeline.add(&line.record);
        let Record::Note(Note::End { identity, measures }) = &line.record else { return None };
        let Self { decisions, timeline } = std::mem::take(self);
        let decisions = decisions.made;
        let (id, identity) = (line.run.clone(), Identity::clone(identity));
        let lanes = timeline.finish(&decisions);
        Some(RunDetails { id, identity, measures: *measures, decisions, lanes })
    }
}
