//! Locates the tools and messages in another program's request, and keeps the request's bytes.

use std::ops::Range;

use blake3::{Hash, Hasher};
use serde_json::Value;

use crate::Raw;
use crate::history::{PrefixDigest, prefix_digest};

/// A request with more messages than this is not read.
const MAX_MESSAGES: usize = 10_000;

/// The body of a Chat Completions or Messages request with at least one tool and one message.
pub struct RequestBody {
    pub text: String,
    pub model: Option<String>,
    /// A digest of all fields but the messages.
    pub parameters: Hash,
    pub prefix: PrefixDigest,
    /// The byte ranges in `text` of the list of tools and of each message.
    tools: Range<usize>,
    pub(crate) messages: Vec<Range<usize>>,
}

impl RequestBody {
    /// Returns `None` if the body is no such request, or if `accepts` refuses one of its fields.
    pub fn parse(body: &[u8], accepts: impl Fn(&str, Raw<'_>) -> bool) -> Option<Self> {
        let text = str::from_utf8(body).ok()?;
        let fields = Raw::new(text).fields();
        let field = |name| fields.iter().rfind(|(key, _)| key == name).map(|(_, value)| *value);
        let tools = field("tools").filter(|tools| tools.text.contains('{'))?;
        if !fields.iter().all(|(name, value)| accepts(name, *value)) {
            return None;
        }
        let messages = field("messages")?.items();
        let mut parameters = Hasher::new();
        for (name, value) in fields.iter().filter(|(name, _)| name != "messages") {
            parameters.update(name.as_bytes()).update(value.text.as_bytes());
        }
        (1..=MAX_MESSAGES).contains(&messages.len()).then(|| Self {
            text: text.into(),
            model: field("model").and_then(Raw::string),
            parameters: parameters.finalize(),
            prefix: prefix_digest(messages.iter().rev().map(|message| message.value())),
            tools: tools.span_in(text),
            messages: messages.iter().map(|message| message.span_in(text)).collect(),
        })
    }

    pub(crate) fn tools(&self) -> Raw<'_> {
        Raw::new(&self.text[self.tools.clone()])
    }

    pub fn message(&self, index: usize) -> Raw<'_> {
        Raw::new(&self.text[self.messages[index].clone()])
    }

    pub fn messages_from(&self, first: usize) -> impl Iterator<Item = Value> {
        (first..self.messages.len()).map(|index| self.message(index).value())
    }

    /// Returns the indices of the assistant's messages.
    pub fn answers(&self) -> impl DoubleEndedIterator<Item = usize> {
        let is_answer = |&index: &usize| self.message(index).get("role").text == "\"assistant\"";
        (0..self.messages.len()).filter(is_answer)
    }

    /// Returns the digest that the request would have with only the messages before `index`.
    pub fn prefix_before(&self, index: usize) -> PrefixDigest {
        prefix_digest((0..index).rev().map(|index| self.message(index).value()))
    }
}
