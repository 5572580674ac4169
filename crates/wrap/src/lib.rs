//! Starts a coding agent so that its commands reach the shell service. It needs Linux.
//!
//! Each `agent` has its own way to be given a shell, and the `shim` is the script that it gets. The
//! service and the proxy run on threads of this process, while the agent is its `child`. At the end,
//! `advice` says what was gained, or why nothing was.
#![cfg(target_os = "linux")]

mod advice;
mod agent;
mod child;
mod shim;
mod wrap;

pub use advice::explain;
pub use wrap::{Options, wrap};
