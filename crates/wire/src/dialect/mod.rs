//! Holds one module for each model API, which writes that API's turns and parses its answers.

pub(crate) mod chat;
pub(crate) mod messages;
pub(crate) mod responses;
