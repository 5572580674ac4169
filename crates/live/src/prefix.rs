//! Digests what precedes a turn in a prompt. Claude signs its thinking for that prefix, and refuses
//! it behind any other.

use blake3::Hasher;
use runahead_models::Message;
use serde::Serialize;

use crate::prompter::Prompter;

pub(crate) struct Prefix(Hasher);

impl Prefix {
    /// Starts with the system prompt and the tools.
    pub(crate) fn new(Prompter { system, tools, .. }: &Prompter) -> Self {
        let mut prefix = Self(Hasher::new());
        prefix.write(&(&**system, &**tools));
        prefix
    }

    pub(crate) fn push(&mut self, message: &Message) {
        self.write(message);
    }

    pub(crate) fn digest(&self) -> String {
        self.0.finalize().to_string()
    }

    fn write(&mut self, part: &impl Serialize) {
        serde_json::to_writer(&mut self.0, part).expect("a prompt's parts are JSON");
    }
}
