//! A conversation in a form that belongs to no provider.

use runahead_trajectory::Call;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
pub struct Tool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    User(String),
    Assistant { text: String, reasoning: Option<Value>, actions: Vec<(Call, ToolResult)> },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [Tool],
    pub messages: &'a [Message],
    pub mode: Mode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Free,
    /// The tools stay in the prompt, so that its cache hits, but none may be called.
    TextOnly,
    /// A call is required, with log-probabilities and not streamed. Off Chat, the same as `Free`.
    Probe,
}

impl Prompt<'_> {
    /// The messages, each with the ids of its calls. Ids go by position, so that equal histories
    /// give equal bytes whoever produced them. Mistral accepts exactly nine letters and digits.
    pub(crate) fn turns(&self) -> impl Iterator<Item = (&Message, Vec<String>)> {
        let mut ids = (0u32..).map(|position| format!("c{position:08}"));
        self.messages.iter().map(move |message| match message {
            Message::User(_) => (message, Vec::new()),
            Message::Assistant { actions, .. } => {
                (message, ids.by_ref().take(actions.len()).collect())
            }
        })
    }
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

/// Anthropic and several Chat servers reject a blank text.
pub(crate) fn or_placeholder(text: &str) -> &str {
    if is_blank(text) { "(empty)" } else { text }
}

/// The prose of an assistant's turn. It may be left out only if the turn has calls.
pub(crate) fn prose<'a>(text: &'a str, actions: &[(Call, ToolResult)]) -> Option<&'a str> {
    (actions.is_empty() || !is_blank(text)).then(|| or_placeholder(text))
}
