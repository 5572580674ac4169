//! Why a request gave no answer.

use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Too many requests, or an overloaded server.
    #[error("the model is rate-limited or overloaded: {message}")]
    RateLimited { retry_after: Option<Duration>, message: String },
    #[error("the prompt exceeds the model's context: {0}")]
    ContextExceeded(String),
    #[error("the model timed out: {0}")]
    TimedOut(String),
    #[error("the model request failed: {0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn message_mut(&mut self) -> &mut String {
        match self {
            Self::RateLimited { message, .. }
            | Self::ContextExceeded(message)
            | Self::TimedOut(message)
            | Self::Failed(message) => message,
        }
    }
}
