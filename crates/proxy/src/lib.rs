//! An HTTP proxy that gives lookahead to an agent that changes only its base URL.
//!
//! One path decides what a client gets, and it never waits for a guess. The `server` parses a
//! `request`, and the `router` finds the conversation that it continues. If the same request has
//! been sent early in that conversation, the client joins that `exchange`. Otherwise a new exchange
//! goes to the `upstream`. An answer passes unchanged but for its call ids.
//!
//! The other path only chooses what to send early, so a mistake on it costs tokens and nothing
//! else. A task for each `conversation` drives the engine, with the latest drafter from `training`.
//! It appends the guessed turns in the client's message format, and the `tenant` says whether
//! sending them pays. Each conversation keeps a `transcript`, which goes to the `store` at its end.
//!
//! [`serve`] runs the proxy as a `command`. [`Embedded`] runs it inside another program, whose
//! `observer` learns of each call as it streams.

mod command;
mod conversation;
mod embedded;
mod exchange;
mod observer;
mod options;
mod request;
mod router;
mod running;
mod server;
mod shared;
mod store;
mod tenant;
mod training;
mod transcript;
mod upstream;

pub use command::{Notice, serve};
pub use embedded::Embedded;
pub use observer::{Observer, StreamedCalls};
pub use options::Options;
pub use store::Totals;
