//! Makes a model's requests.

use std::sync::Arc;

use runahead_models::{Client, Message, Mode, Prompt, Request, Tool};

/// A model, with the part of its prompts that precedes the messages.
#[derive(Clone)]
pub(crate) struct Prompter {
    pub(crate) client: Client,
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[Tool]>,
}

impl Prompter {
    pub(crate) fn request(&self, messages: &[Message], mode: Mode) -> Request {
        self.client.request(&Prompt { system: &self.system, tools: &self.tools, messages, mode })
    }
}
