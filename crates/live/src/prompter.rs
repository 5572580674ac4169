//! Makes a model's requests, and says what they cost.

use std::sync::Arc;

use runahead_models::{Answer, Client, Message, Mode, Prompt, Request, Tool};

/// For requests whose usage the server never states.
const BYTES_A_TOKEN: u64 = 4;

/// A model, with the part of its prompts that never changes.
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

/// An answer's tokens as its server counts them, or else as estimated.
pub(crate) fn tokens(request: &Request, answer: Option<&Answer>) -> u64 {
    let written = answer.map_or(0, |it| {
        it.text.len() + it.calls.iter().map(|call| call.arguments_text().len()).sum::<usize>()
    });
    let estimate = (request.body().len() + written) as u64 / BYTES_A_TOKEN;
    let usage = answer.and_then(|it| it.usage.as_ref());
    usage.map_or(estimate, |it| {
        it.prompt_tokens.saturating_add(it.completion_tokens).min(u32::MAX.into())
    })
}
