//! Defines turns and trajectories, reads them from the logs of many agents, and writes them as
//! ATIF.

mod activity;
mod atif;
mod batch;
mod claude_code;
mod codex;
mod conversation;
mod error;
mod find;
mod formats;
mod gemini_cli;
mod inspect;
mod load;
mod logs;
mod messages;
mod mini_swe_agent;
mod opencode;
mod openhands;
mod otel;
mod outline;
mod pi;
mod read;
mod records;
mod requests;
mod sessions;
mod stream;
mod swe_agent;
mod task;
mod tau2;
mod tau_bench;
mod timing;
mod tool_schemas;
mod trajectory;

pub use activity::{Activity, EditClock, command_line};
pub use atif::{to_atif, to_atif_text};
pub use error::ReadError;
pub use find::find_files;
pub use logs::{GroupReader, Logs, NoUsableRun, Warn};
pub use read::{Log, read_file, read_log, read_str};
pub use runahead_wire::{Call, Tool};
pub use sessions::LogFile;
pub use trajectory::{
    Action, Observation, Remembers, ServedFrom, Shell, Speaker, Trajectory, Turn,
};
