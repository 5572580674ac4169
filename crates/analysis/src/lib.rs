//! The audit and the figures of a replay. Every figure is a function of the audit log.

mod audit;
mod ceiling;
mod log;
mod noise;
mod setup;
mod statistics;
mod story;
mod summary;
mod tally;

pub use audit::{Judgement, Step, TIMED_OUT, Verdict, audit, space_out};
pub use ceiling::{Leg, ceiling_seconds, overlapped_seconds};
pub use log::{Ending, FORMAT, Identity, Line, Measures, Note, Record, SerialTurn, Tokens};
pub use noise::{OutputContext, explain_output};
pub use setup::{Setup, Shard};
pub use statistics::{speedup_interval, upper_bound_95};
pub use story::{Activity, Decision, Lane, Ruling, Span, Story, Teller};
pub use summary::Summary;
pub use tally::{Counts, Row, Tally};
