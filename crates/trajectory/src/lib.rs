//! Calls, turns and trajectories, and the log formats that hold them.

mod atif;
mod call;
mod claude_code;
mod codex;
mod conversation;
mod error;
mod find;
mod formats;
mod json;
mod load;
mod message;
mod messages;
mod mini_swe_agent;
mod openhands;
mod outline;
mod read;
mod reasoning;
mod records;
mod swe_agent;
mod task;
mod tau2;
mod tau_bench;
mod timing;
mod trajectory;
mod wire;

pub use atif::{to_atif, to_atif_text};
pub use call::{Call, Observation};
pub use error::ReadError;
pub use find::find_files;
pub use read::{Log, read_file, read_log, read_str};
pub use trajectory::{Action, Remembers, ServedFrom, Shell, Speaker, Trajectory, Turn};
