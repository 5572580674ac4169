//! The audit and the figures of a replay. Every figure is a function of the audit log.

mod audit;
mod ceiling;
mod log;
mod noise;
mod statistics;
mod summary;
mod tally;

pub use audit::{Judgement, Step, TIMED_OUT, Verdict, audit};
pub use ceiling::ceiling_seconds;
pub use log::{FORMAT, Identity, Line, Measures, Note, Record, Setup};
pub use noise::{OutputContext, explain_output};
pub use statistics::{speedup_interval, upper_bound_95};
pub use summary::Summary;
pub use tally::{Counts, Row, Tally};
