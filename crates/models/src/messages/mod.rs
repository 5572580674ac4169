//! Anthropic's Messages.

mod parser;
mod request;

pub(crate) use parser::Parser;
pub(crate) use request::body;

/// The key under which this API's reasoning is kept, so that no other API is sent it.
const TAG: &str = "messages";
