//! Runs shell commands early on traced overlays, and commits them only while their inputs hold.
//!
//! A [`Sandbox`] is a handle on a supervisor process, which owns the namespaces that every command
//! runs in. A speculation passes through these modules in order:
//!
//! 1. `speculation` mounts overlays on the `base` and launches the command;
//! 2. `trace` records what it looks at, and stops it at anything that cannot be undone;
//! 3. `layer` reads what it wrote;
//! 4. `verify` checks each `dependency` against the real files;
//! 5. `commit` moves the writes into the real directory, under a journal.
//!
//! This crate knows nothing of agents. docs/sandbox.md gives the reasons behind its rules.

mod base;
mod caller;
mod client;
mod clock;
mod commit;
mod config;
mod contain;
mod dependency;
mod files;
mod last_write;
mod layer;
mod limits;
mod miss;
mod native;
mod protocol;
mod speculation;
mod storage;
mod supervisor;
mod survey;
mod trace;
mod tree;
mod verify;

pub use caller::{Caller, Input};
pub use client::{Error, Sandbox, Verified};
pub use config::{Config, Limits, Validator, Workspace};
pub use dependency::Aspect;
pub use miss::{Miss, Reason};
pub use protocol::{Event, Finished, Output};
pub use supervisor::supervise_if_asked;
pub use survey::{Entry, Survey};
