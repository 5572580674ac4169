//! The clients against scripted servers on loopback. One binary, to link once.

mod call_ids;
mod chat;
mod errors;
mod messages;
mod requests;
mod responses;
mod support;
mod transport;
