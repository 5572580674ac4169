//! Streaming clients for Chat Completions, Responses and Messages.

mod answer;
mod calls;
mod chat;
mod client;
mod endpoint;
mod error;
mod failure;
mod messages;
mod overheard;
mod prompt;
mod reasoning;
mod receive;
mod reply;
mod responses;
mod retry;
mod secrets;

pub use answer::{Answer, Progress, Stop, Usage};
pub use client::{Client, Request, http_builder, http_client};
pub use endpoint::{Api, Endpoint};
pub use error::Error;
pub use overheard::Overheard;
pub use prompt::{Message, Mode, Prompt, Tool, ToolResult};
pub use receive::explain;
pub use retry::retry_after;
