//! Drives a real model and real tools through the engine.
//!
//! An [`Agent`] wires three parts to a session. The `actor` keeps the `conversation`, asks the model
//! and decides how the run ends. The `toolbox` puts every call to the `gate`, and then to the shell, a
//! worker or an MCP server. The `recorder` writes the run folder.

mod actor;
mod advisers;
mod agent;
mod clock;
mod conversation;
mod gate;
mod hook;
mod journal;
mod place;
mod prompter;
mod recorder;
mod runtime;
mod status;
mod toolbox;

pub use actor::{Limits, Typed};
pub use agent::{Agent, Outcome};
pub use gate::Rules;
pub use place::Place;
pub use recorder::Recorder;
pub use status::Status;
