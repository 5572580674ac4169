//! Collects the details of one run from an audit log: what was decided and why, and what happened
//! when. `runahead audit` and `runahead report` show them.

mod decisions;
mod timeline;
mod turns;

use crate::{Identity, Line, Measures, Note, Record};
use decisions::Decisions;
pub use decisions::{Decision, DecisionKind};
use timeline::Timeline;
pub use timeline::{Activity, Lane, Span};
pub use turns::TurnDetails;
use turns::Turns;

#[derive(Debug, Clone)]
pub struct RunDetails {
    pub id: String,
    pub identity: Identity,
    pub measures: Measures,
    pub decisions: Vec<Decision>,
    pub turns: Vec<TurnDetails>,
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
    turns: Turns,
}

impl DetailsBuilder {
    /// Adds a line. If it is the last line of a run, this returns that run's details.
    pub fn add(&mut self, line: &Line) -> Option<RunDetails> {
        self.decisions.add(&line.record);
        self.timeline.add(&line.record);
        self.turns.add(&line.record);
        let Record::Note(Note::End { identity, measures }) = &line.record else { return None };
        let Self { decisions, timeline, turns } = std::mem::take(self);
        let decisions = decisions.finish();
        let turns = turns.finish(&decisions);
        let (id, identity) = (line.run.clone(), Identity::clone(identity));
        let lanes = timeline.finish(&decisions, &turns);
        Some(RunDetails { id, identity, measures: *measures, decisions, turns, lanes })
    }
}
