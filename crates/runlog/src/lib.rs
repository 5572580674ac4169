//! The run folder that every driver writes. Each figure in it is a function of its audit log.
//!
//! A [`RunFolder`] takes the [`Line`]s of audit.jsonl, and a [`Tally`] counts them into a
//! [`Summary`]. [`recount`] does the same for a folder that was written earlier.

mod ceiling;
mod comparison;
mod folder;
mod location;
mod merge;
mod names;
mod record;
mod recorder;
mod recount;
mod setup;
mod statistics;
mod story;
mod summary;
mod table;
mod tally;

pub use ceiling::{Leg, ceiling_seconds, overlapped_seconds};
pub use comparison::Comparison;
pub use folder::{PendingRun, RunFolder, create_empty};
pub use location::live_folder;
pub use merge::merge;
pub use names::{Names, run_name};
pub use record::{Ending, Identity, Line, Measures, Note, Record, SerialTurn, Tokens};
pub use recorder::{LiveEnd, Recorder};
pub use recount::{Recount, recount};
pub use setup::{FORMAT, Setup, Shard};
pub use statistics::{speedup_interval, upper_bound_95};
pub use story::{Activity, Decision, Lane, Ruling, Span, Story, Teller};
pub use summary::Summary;
pub use table::{Table, call_text};
pub use tally::{Counts, Row, Tally};
