//! This crate speculates the shell commands of an agent that runahead does not drive. It needs
//! Linux.
//!
//! The `client` stands in for `bash -c`. It finds the service by its `address`, and becomes bash
//! unless the `protocol` brings it a result. So real commands never run in the service.
//!
//! The service is a session like any other. The `listener` makes a `connection` for each client. To
//! the engine, connections and `edits` are the turns of the `agent`, and the `host` is its environment.
//!
//! Where only a part of a line has been guessed, the client becomes bash all the same, and by
//! `interception` has bash start another client in that program's place. The `slow_commands` that
//! are worth guessing are kept for each `project`.
#![cfg(target_os = "linux")]

mod account;
mod address;
mod agent;
mod callers;
mod claude_code;
mod client;
mod command;
mod connection;
mod edits;
mod guesses;
mod host;
mod inherited;
mod interception;
mod likeness;
mod listener;
mod process;
mod programs;
mod project;
mod protocol;
mod service;
mod slow_commands;
mod trial;

pub use account::{Account, Refusal};
pub use client::{Invocation, prepare_line, stand_in_for, stand_in_for_program_if_asked};
pub use project::Project;
pub use service::{Options, Served, Wrapped, serve};
pub use trial::try_command;
