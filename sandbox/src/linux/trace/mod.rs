//! Records what a speculation depends on, and stops it at whatever cannot be observed or undone.
//!
//! A seccomp `filter` traps the system calls that matter. The `listener` receives each one,
//! `syscalls` says what it asks for, and `access` turns that into dependencies on the `paths` that
//! it resolves, or into a miss. Meanwhile `signals` keeps the trapping itself from showing.

mod emulate;
mod filter;
mod interpreter;
mod link_cache;
mod listener;
mod observations;
mod paths;
mod policy;
mod procfs;
mod ptrace;
mod syscalls;
mod tracer;
mod watch;

pub(crate) use filter::Filter;
pub(crate) use listener::Listener;
pub(crate) use observations::Trace;
pub(crate) use policy::Policy;
pub(crate) use ptrace::{ProcessEvent, Ptracer};
pub(crate) use tracer::Tracer;
