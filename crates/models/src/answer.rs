//! What a model said, while it speaks and when it has finished.

use std::time::Duration;

use runahead_trajectory::Call;
use serde_json::Value;

use crate::Error;

#[derive(Debug, Clone, Copy)]
pub enum Progress<'a> {
    /// A piece of prose or reasoning.
    Text(&'a str),
    /// All calls so far whose arguments are complete. Only the [`Answer`] confirms them.
    Calls(&'a [Call]),
    /// The request will be sent again. All earlier progress is void.
    Retrying { wait: Duration, cause: &'a Error },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub text: String,
    /// Arguments that are not valid JSON are held as a JSON string.
    pub calls: Vec<Call>,
    /// What the provider needs back in [`Message::Assistant`](crate::Message::Assistant).
    pub reasoning: Option<Value>,
    pub stop: Stop,
    pub usage: Option<Usage>,
    /// The probability of the least likely token, if the server sent log-probabilities.
    pub least_token_chance: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Done,
    Length,
    Refusal,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// Cached tokens included.
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub completion_tokens: u64,
}
