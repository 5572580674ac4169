//! Reads and writes ATIF, Harbor's Agent Trajectory Interchange Format, in which runahead stores
//! trajectories.

mod foreign;
mod read;
mod schema;
mod write;

pub(crate) use read::{read, recognises};
pub use write::{to_atif, to_atif_text};

/// The version of what runahead keeps under `extra`.
const FORMAT: u64 = 1;

/// runahead gives this as the agent's name in the files that it writes.
const OWN_NAME: &str = "runahead";
