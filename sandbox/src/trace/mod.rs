//! Records what a speculation depends on, and stops it at whatever cannot be observed or undone.
//!
//! A seccomp `filter` traps the system calls that matter. The `listener` receives each one,
//! `syscalls` says what it asks for, and `access` turns that into dependencies on the `paths` that
//! it resolves, or into a miss. Meanwhile `signals` keeps the trapping itself from showing.

mod access;
mod disguise;
mod filter;
mod interpreter;
mod links;
mod listener;
pub(crate) mod order;
mod paths;
mod policy;
mod procfs;
mod signals;
mod syscalls;
mod watch;

pub(crate) use access::{Trace, Tracer};
pub(crate) use filter::Filter;
pub(crate) use listener::Listener;
pub(crate) use policy::Policy;
pub(crate) use signals::{Keeper, Report};
