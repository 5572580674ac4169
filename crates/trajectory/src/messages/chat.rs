//! Adds plain messages to a conversation, whether their calls are native or written as text.

use runahead_wire::message::{Message, Role};

use super::text_calls;
use crate::conversation::{Conversation, Outcome};
use crate::openhands::Printed;
use crate::timing::Time;
use crate::{Call, Turn};

#[derive(Default)]
pub(crate) struct Chat {
    pub conversation: Conversation,
    /// How many calls written as text are unanswered. Their results come in the user's name.
    text_calls: usize,
}

impl Chat {
    pub(crate) fn add(&mut self, message: &Message, at: Time) {
        for result in &message.results {
            self.answer(result.id, &result.text, result.is_error, at);
        }
        match message.role {
            Role::System => self.conversation.context(&message.text, at),
            Role::Assistant => self.add_reply(message, at),
            Role::Tool => {}
            Role::User if message.text.is_empty() && !message.results.is_empty() => {}
            Role::User if self.text_calls > 0 => {
                for output in text_calls::results(&message.text) {
                    self.answer(None, output, false, at);
                }
            }
            Role::User => self.conversation.user(&message.text, at),
        }
    }

    fn add_reply(&mut self, message: &Message, at: Time) {
        let only_reasoned = |turn: &Turn| turn.text.is_empty() && turn.actions.is_empty();
        let continues = message.is_item || self.conversation.last_turn().is_some_and(only_reasoned);
        if !(continues && self.conversation.is_reply_open()) {
            self.conversation.begin_reply(None, at);
        }
        let written = message.calls.is_empty().then(|| text_calls::split(&message.text)).flatten();
        let (prose, written) = written.unwrap_or((&message.text, Vec::new()));
        self.text_calls = written.len();
        self.conversation.say(prose, at);
        self.conversation.note_reasoning(message.has_reasoning);
        written.into_iter().for_each(|call| self.conversation.call(None, call));
        message.calls.iter().for_each(|call| self.conversation.call(call.id, call.to_call()));
    }

    fn answer(&mut self, id: Option<&str>, text: &str, is_error: bool, at: Time) {
        self.text_calls = self.text_calls.saturating_sub(1);
        self.conversation.answer(id, at, |call| outcome(call, text, is_error));
    }
}

fn outcome(call: &Call, text: &str, is_error: bool) -> Outcome {
    let (text, flagged) = (text_calls::without_template(text), is_error.then_some(1));
    if matches!(call.name(), "execute_bash" | "terminal" | "execute_ipython_cell") {
        let printed = Printed::read(text);
        Outcome::new(printed.output, printed.exit_code.or(flagged))
    } else {
        Outcome::new(text, flagged)
    }
}
