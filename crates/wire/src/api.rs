//! Names the model APIs, and selects the dialect of each.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::dialect::{chat, messages, responses};
use crate::partial::Parse;
use crate::{Model, Prompt};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

impl Api {
    /// Returns the environment variable from which the provider's own SDK takes its key.
    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Chat | Self::Responses => "OPENAI_API_KEY",
            Self::Messages => "ANTHROPIC_API_KEY",
        }
    }

    /// Returns the end of the path to which requests are posted.
    pub fn route(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Messages => "/messages",
        }
    }

    /// Returns the body of a request. An optional field that is not to be sent is null.
    pub fn request(self, model: &Model<'_>, prompt: &Prompt<'_>) -> Value {
        match self {
            Self::Chat => chat::request(model, prompt),
            Self::Responses => responses::request(model, prompt),
            Self::Messages => messages::request(model, prompt),
        }
    }

    /// Returns the key under which this API's reasoning is saved, so that no other API is sent it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Chat => chat::NAME,
            Self::Responses => responses::NAME,
            Self::Messages => messages::NAME,
        }
    }

    pub(crate) fn parser(self) -> Box<dyn Parse> {
        match self {
            Self::Chat => Box::<chat::Parser>::default(),
            Self::Responses => Box::<responses::Parser>::default(),
            Self::Messages => Box::<messages::Parser>::default(),
        }
    }
}
