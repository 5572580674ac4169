//! Defines the interface of readers whose runs span several records.

use runahead_wire::json::{Invalid, Json};

use crate::task::RunSink;

/// Reads a format in which a run spans records. It passes over those that it does not know.
pub(crate) trait Stream {
    fn add(&mut self, record: &Json, runs: &mut RunSink) -> Result<(), Invalid>;

    fn finish(self: Box<Self>, runs: &mut RunSink);
}
