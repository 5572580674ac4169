//! Records what a speculation depends on, and stops it at whatever cannot be observed or undone.
//!
//! A seccomp `filter` traps the system calls that touch files or anything outside the command. The
//! `listener` receives each call, and `syscalls` decodes it into a request. The `tracer` resolves
//! the request's `paths`, and records dependencies on them or returns a miss. Meanwhile `ptrace`
//! restarts the trapped calls that a signal interrupts.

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
mod shared_files;
mod syscalls;
mod tracer;
mod watch;

pub(crate) use filter::Filter;
pub(crate) use listener::Listener;
pub(crate) use observations::{NOTABLE_SLEEP, Trace};
pub(crate) use policy::Policy;
pub(crate) use ptrace::{ProcessEvent, Ptracer};
pub(crate) use tracer::Tracer;
