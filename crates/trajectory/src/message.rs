//! What the messages of all formats have in common.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Speaker, Turn};

/// Content given as a string, as null, or as a list of parts of which the text is kept.
#[derive(Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Text(pub String);

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(content: Value) -> Result<Self, Self::Error> {
        match content {
            Value::Null => Ok(Self::default()),
            Value::String(text) => Ok(Self(text)),
            Value::Array(parts) => {
                let texts = parts.iter().filter(|part| is_text_part(part["type"].as_str()));
                Ok(Self(texts.filter_map(|part| part["text"].as_str()).collect()))
            }
            _ => Err("expected text or a list of content parts"),
        }
    }
}

/// Whether a content part of this type is prose. Reasoning has a `text` too.
pub(crate) fn is_text_part(kind: Option<&str>) -> bool {
    matches!(kind, None | Some("text" | "input_text" | "output_text"))
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_tokens: Option<u64>,
    #[serde(skip)]
    pub reasoning_tokens: Option<u64>,
}

/// Context that nobody waited for.
pub(crate) fn system_turn(text: String) -> Turn {
    Turn { speaker: Speaker::System, text, ..Turn::default() }
}

/// Text that the harness sent in the user's name, so with no wait.
pub(crate) fn harness_turn(text: String) -> Turn {
    Turn { speaker: Speaker::User, text, seconds: Some(0.0), ..Turn::default() }
}
