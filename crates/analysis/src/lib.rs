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

pub use audit::{Conditions, Excused, Judgement, Reruns, Step, TIMED_OUT, Verdict, audit};
pub use ceiling::{Leg, ceiling_seconds, overlapped_seconds};
pub use log::{Ending, FORMAT, Identity, Line, Measures, Note, Record, SerialTurn, Tokens};
pub use noise::Excuse;
pub use setup::{Setup, Shard};
pub use statistics::{speedup_interval, upper_bound_95};
pub use story::{Activity, Decision, Lane, Ruling, Span, Story, Teller};
pub use summary::Summary;
pub use tally::{Counts, Row, Tally};
