//! Lookahead for an agent that changes only its base URL.
//!
//! One path decides what a client gets, and it never waits for a guess. The `server` reads a
//! `request`, and finds its conversation's line at the `switchboard`. If the same request has been
//! sent early on that line, the client joins that `exchange`. Otherwise a new one goes to the
//! `upstream`. An answer passes unchanged but for its call `ids`.
//!
//! The other path only chooses what to send early, so a mistake on it costs tokens and nothing
//! else. A task for each `conversation` drives the engine, with the `teacher`'s latest drafter. An
//! `echo` words the guessed turns as the client would, and the `tenant` says whether sending them
//! pays. A `ledger` for each conversation ends up in the `books`.

mod books;
mod conversation;
mod echo;
mod exchange;
mod ids;
mod json;
mod ledger;
mod messages;
mod request;
mod server;
mod switchboard;
mod teacher;
mod tenant;
mod upstream;

use std::sync::{Mutex, MutexGuard};

pub use books::Totals;
pub use server::{Notice, Proxy};
pub use upstream::Upstream;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}
