//! This crate speculates the shell commands of an agent that runahead does not drive. It needs
//! Linux.
//!
//! The `client` stands in for `bash -c`. It finds the service by its `address`, and becomes bash
//! unless the `protocol` brings it a result. So real commands never run in the service.
//!
//! The service is a session like any other. The `listener` makes a `connection` for each client. To
//! the engine, connections and `edits` are the turns of the `agent`, and the `host` is its environment.
#![cfg(target_os = "linux")]

mod address;
mod agent;
mod client;
mod connection;
mod edits;
mod host;
mod listener;
mod protocol;
mod service;
mod slow_commands;

pub use client::stand_in_for;
pub use service::{Options, serve};
