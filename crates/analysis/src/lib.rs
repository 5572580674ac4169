//! The audit and statistics of a replay.

mod noise;
mod statistics;

pub use noise::{OutputContext, explain_output};
pub use statistics::{speedup_interval, upper_bound_95};
