//! Speculation for the shell commands of an agent that is not ours.
//!
//! The `client` stands in for `bash -c`. It finds the service by its `address`, and unless it is
//! offered a result over the `wire`, it becomes bash. So real commands never run in the service.
//!
//! The service is a session like any other. The `door` turns each client into a `visit`. To the
//! engine, visits and `edits` are the turns of the `agent`, and the `host` is its environment.

mod address;
mod agent;
mod client;
mod door;
mod edits;
mod host;
mod reruns;
mod service;
mod visit;
mod wire;

pub use client::stand_in_for;
pub use service::Service;
