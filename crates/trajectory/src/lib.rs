//! Calls, turns and trajectories, and the log formats that hold them.

mod atif;
mod call;
mod error;
mod find;
mod message;
mod mini_swe_agent;
mod read;
mod tau2;
mod timing;
mod trajectory;

pub use atif::to_atif;
pub use call::{Call, Observation};
pub use error::ReadError;
pub use find::find_files;
pub use read::{read_file, read_str};
pub use trajectory::{Action, ServedFrom, Shell, Speaker, Trajectory, Turn};
