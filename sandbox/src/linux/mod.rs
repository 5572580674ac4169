//! The supervisor process, which owns the namespaces that every command runs in.
//!
//! `main_loop` reads the client's requests, and `supervisor` carries them out. A real command runs
//! in `native`. A speculation passes through these modules in order:
//!
//! 1. `speculation` mounts overlays on the `base` and launches the command;
//! 2. `trace` records what the command looks at, and stops it at anything that cannot be undone;
//! 3. the command's writes become a `layer`, which goes into a `record` with the trace;
//! 4. `verify` checks each `dependency` against the real files;
//! 5. `commit` moves the writes into the real directory, under a journal.
//!
//! The real files are those that a real command would see. A speculation's parents are the finished,
//! uncommitted speculations whose layers it runs on top of.

mod base;
mod clock;
mod commit;
mod contain;
mod dependency;
mod files;
mod last_write;
mod layer;
mod lease;
mod limits;
mod listing_order;
mod main_loop;
mod mapped_writes;
mod native;
mod network;
mod record;
mod speculation;
mod storage;
mod supervisor;
mod surveyor;
mod trace;
mod tree;
mod verify;

pub(crate) use limits::RESOURCES;
pub(crate) use main_loop::supervise;
