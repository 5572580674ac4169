//! Defines a prompt in a form that belongs to no provider, and the rules that all dialects follow
//! to write it.

use serde_json::Value;

use crate::Call;
use crate::value::list;

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Tool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// The JSON Schema of the tool's arguments.
    pub parameters: Value,
}

#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub enum Message {
    User(String),
    Assistant { text: String, reasoning: Option<Value>, actions: Vec<(Call, ToolResult)> },
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct ToolResult {
    /// The id that the server gave the call. Without one, the call is named by its position.
    pub call_id: Option<String>,
    pub text: String,
    pub is_error: bool,
}

/// The model that a request is for.
#[derive(Debug, Clone, Copy)]
pub struct Model<'a> {
    pub name: &'a str,
    /// The server's host name, because providers differ in the fields that they accept.
    pub host: &'a str,
    pub max_tokens: Option<u32>,
}

impl Model<'_> {
    /// Messages requires a limit, and gets this one if the caller sets none. Thinking counts towards
    /// it, and every current Claude model allows this much.
    pub const DEFAULT_MAX_TOKENS: u32 = 64_000;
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
    /// The model must make a call, and the answer comes whole, with log-probabilities. On APIs
    /// other than Chat Completions this is the same as `Free`.
    Probe,
}

impl Prompt<'_> {
    /// Returns each message with the ids of its calls. A call that has no id gets one from its
    /// position, which a guess can foresee. Mistral accepts exactly nine letters and digits.
    pub(crate) fn turns(&self) -> impl Iterator<Item = (&Message, Vec<String>)> {
        let mut ids = (0u32..).map(|position| format!("c{position:08}"));
        self.messages.iter().map(move |message| match message {
            Message::User(_) => (message, Vec::new()),
            Message::Assistant { actions, .. } => {
                let given = actions.iter().map(|(_, result)| result.call_id.clone());
                let named = given.zip(&mut ids).map(|(id, positional)| id.unwrap_or(positional));
                (message, named.collect())
            }
        })
    }
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

/// Replaces a blank text, which Anthropic and several Chat servers reject.
pub(crate) fn or_placeholder(text: &str) -> &str {
    if is_blank(text) { "(empty)" } else { text }
}

/// Returns the prose of an assistant's turn. Blank prose is left out only if the turn has calls.
pub(crate) fn prose<'a>(text: &'a str, actions: &[(Call, ToolResult)]) -> Option<&'a str> {
    (actions.is_empty() || !is_blank(text)).then(|| or_placeholder(text))
}

/// Puts saved reasoning items back among a turn's text and calls. An item that nothing follows is
/// left out, because both Responses and Messages reject a turn that ends in reasoning.
pub(crate) fn with_reasoning(saved: &Value, parts: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut all = Vec::new();
    for (position, part) in parts.enumerate() {
        let before = list(saved).iter().filter(|entry| entry["place"] == position);
        all.extend(before.map(|entry| entry["item"].clone()).chain([part]));
    }
    all
}

/// Returns the reasoning that was saved under a dialect's name, or null if another API made it.
pub(crate) fn saved<'a>(reasoning: &'a Option<Value>, dialect: &str) -> &'a Value {
    reasoning.as_ref().map_or(&Value::Null, |reasoning| &reasoning[dialect])
}
