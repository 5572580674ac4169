//! Keeps the committed history, and builds the messages that show it to a model.

use std::sync::Arc;

use runahead_models::{Message, ToolResult};
use runahead_runlog::Tokens;
use runahead_runtime::Failure;
use runahead_trajectory::{Action, Observation, Speaker, Turn};

use crate::journal::{Entry, Journal, Reply};

const SIGKILLED: i32 = 128 + 9;

/// Says how turns are worded for the model. A turn's wording depends on nothing but the turn, so a
/// lookahead's prompt is the very one that the committed path would send.
#[derive(Clone, Copy)]
pub(crate) struct Wording {
    pub(crate) keeps_prose: bool,
    pub(crate) keeps_reasoning: bool,
    pub(crate) output_bytes: usize,
    /// Exit codes are a shell's, and not mere flags of an error.
    pub(crate) is_shell: bool,
}

pub(crate) struct Conversation {
    journal: Journal,
    wording: Wording,
    pub(crate) turns: Vec<Turn>,
    pub(crate) spent: Tokens,
    /// The pair is a summary and an index `until`. The summary stands for `turns[1..until]`.
    summary: Option<(String, usize)>,
    is_reviewed: bool,
}

impl Conversation {
    pub(crate) fn new(journal: Journal, entries: Vec<Entry>, wording: Wording) -> Self {
        let (turns, spent, summary, is_reviewed) = Default::default();
        let mut conversation = Self { journal, wording, turns, spent, summary, is_reviewed };
        entries.into_iter().for_each(|entry| conversation.apply(entry));
        conversation
    }

    pub(crate) fn add(&mut self, entry: Entry) -> Result<(), Failure> {
        self.journal.write(&entry)?;
        self.apply(entry);
        Ok(())
    }

    /// Answers the calls that a crash or an ending left open, so that none runs a second time.
    pub(crate) fn close_open_calls(&mut self) -> Result<(), Failure> {
        let mut notice =
            "The run was interrupted at this call. It may or may not have taken effect.";
        while self.open_call().is_some() {
            let result = Observation { content: notice.into(), exit_code: Some(1) };
            self.add(Entry::Result { result })?;
            notice = "The run was interrupted before this call. It was not run.";
        }
        Ok(())
    }

    pub(crate) fn open_call(&mut self) -> Option<&mut Action> {
        self.turns.last_mut()?.actions.iter_mut().find(|action| action.result.is_none())
    }

    /// Returns the last turn, if it is the model's and no hook has seen it.
    pub(crate) fn unreviewed(&self) -> Option<&Turn> {
        self.turns.last().filter(|turn| turn.speaker == Speaker::Actor && !self.is_reviewed)
    }

    pub(crate) fn actor_turns(&self) -> impl DoubleEndedIterator<Item = &Turn> + Clone {
        self.turns.iter().filter(|turn| turn.speaker == Speaker::Actor)
    }

    /// Returns the index of the first turn, after the task, that no summary stands for.
    pub(crate) fn unsummarised(&self) -> usize {
        self.summary.as_ref().map_or(1, |&(_, until)| until)
    }

    /// Returns the messages for the committed turns before the index `until`, and then for `ahead`.
    pub(crate) fn messages(&self, until: usize, ahead: &[Arc<Turn>]) -> Vec<Message> {
        let summary = self.summary.iter().map(|(text, _)| {
            Message::User(format!("Your earlier turns were cut from this conversation. You summed them up so:\n\n{text}"))
        });
        let later = self.turns.iter().take(until).skip(self.unsummarised());
        let later = later.chain(ahead.iter().map(|turn| &**turn));
        let task = self.turns.iter().take(1).map(|turn| self.wording.message(turn));
        task.chain(summary).chain(later.map(|turn| self.wording.message(turn))).collect()
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Start { .. } => {}
            Entry::User { text } => self.turns.push(user_turn(text)),
            Entry::Reply(reply) => {
                let Reply { text, reasoning, calls, prompt_tokens, completion_tokens, .. } = reply;
                (self.spent, self.is_reviewed) = (reply.spent, false);
                let actions = calls.into_iter().map(|call| Action::new(call, None)).collect();
                let turn = Turn { text, reasoning, actions, ..Turn::default() };
                let seconds = Some(reply.seconds);
                self.turns.push(Turn { seconds, prompt_tokens, completion_tokens, ..turn });
            }
            Entry::Result { result } => {
                self.open_call().into_iter().for_each(|action| action.result = Some(result.clone()))
            }
            Entry::Replace { position, content } => {
                let action = self.turns.last_mut().and_then(|turn| turn.actions.get_mut(position));
                if let Some(result) = action.and_then(|action| action.result.as_mut()) {
                    result.content = content.into();
                }
            }
            Entry::Reviewed => self.is_reviewed = true,
            Entry::Compact { summary, until } => self.summary = Some((summary, until)),
        }
    }
}

/// Makes a user's turn. It takes no time, because its text was typed or made while the agent
/// worked.
pub(crate) fn user_turn(text: String) -> Turn {
    Turn { speaker: Speaker::User, text, seconds: Some(0.0), ..Turn::default() }
}

impl Wording {
    fn message(self, turn: &Turn) -> Message {
        if turn.speaker != Speaker::Actor {
            return Message::User(turn.text.clone());
        }
        let has_text = self.keeps_prose || turn.actions.is_empty();
        let action = |Action { call, result, .. }: &Action| {
            (call.clone(), self.result(&result.clone().unwrap_or_default()))
        };
        Message::Assistant {
            text: if has_text { turn.text.clone() } else { String::new() },
            reasoning: turn.reasoning.as_deref().filter(|_| self.keeps_reasoning).cloned(),
            actions: turn.actions.iter().map(action).collect(),
        }
    }

    fn result(self, Observation { content, exit_code }: &Observation) -> ToolResult {
        let mut text = content.to_string();
        if text.len() > self.output_bytes {
            let head = text.floor_char_boundary(self.output_bytes / 2);
            let tail = text.ceil_char_boundary(text.len() - self.output_bytes / 2);
            let notice = format!("\n[... {} bytes of output were cut here ...]\n", tail - head);
            text.replace_range(head..tail, &notice);
        }
        let failure = exit_code.filter(|&code| code != 0);
        text.extend(failure.filter(|_| self.is_shell).map(|code| match code {
            SIGKILLED => format!("\n[exit code {code}: killed, most likely for lack of memory]"),
            runahead_audit::TIMED_OUT => format!("\n[exit code {code}: timed out]"),
            _ => format!("\n[exit code {code}]"),
        }));
        ToolResult { call_id: None, text, is_error: failure.is_some() }
    }
}
