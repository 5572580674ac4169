//! Calls, turns and trajectories, and the log formats that hold them.

mod call;
mod trajectory;

pub use call::{Call, Observation};
pub use trajectory::{Action, ServedFrom, Shell, Speaker, Trajectory, Turn};
