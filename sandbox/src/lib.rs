//! Runs shell commands early on traced overlays, and commits them only while their inputs hold.
//!
//! A program that uses this crate must call [`supervise_if_asked`] first in `main`. A [`Sandbox`] is
//! a handle on a supervisor process, and by default that process is the same program started again.
//!
//! ```no_run
//! use runahead_sandbox::{Config, Sandbox, Workspace};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     runahead_sandbox::supervise_if_asked();
//!     let (sender, events) = std::sync::mpsc::channel();
//!     let config = Config::new(Workspace::CopyOf("project".into()));
//!     let sandbox = Sandbox::start(config, move |event| drop(sender.send(event)))?;
//!     sandbox.speculate(1, "make", &[])?;
//!     println!("{:?}", events.recv()?);
//!     if let Ok(verified) = sandbox.verify(1)? {
//!         println!("{:?}", sandbox.commit(verified, false)?);
//!     }
//!     Ok(())
//! }
//! ```
//!
//! The API is the same on macOS, but [`Sandbox::start`] succeeds only on Linux. This crate knows
//! nothing of agents. docs/sandbox.md gives the reasons behind its rules.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only the supervisor uses it"))]

mod aspect;
mod caller;
mod client;
mod config;
#[cfg_attr(not(target_os = "linux"), path = "not_linux.rs")]
mod linux;
mod miss;
mod protocol;
mod startup;
mod survey;

pub use aspect::Aspect;
pub use caller::{Caller, Input};
pub use client::{Error, Sandbox, Verified};
pub use config::{Config, Limits, Validator, Workspace};
pub use miss::{Miss, Reason};
pub use protocol::{Event, Finished, Output};
pub use startup::supervise_if_asked;
pub use survey::{Entry, Survey};
