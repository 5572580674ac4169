//! Reads Claude Code's session files and its `stream-json` output, which have a row for each part
//! of a message.

mod output;

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use runahead_wire::json::{Invalid, Json};
use runahead_wire::message::{self, Message, Role};

use crate::Remembers;
use crate::conversation::Conversation;
use crate::stream::Stream;
use crate::task::RunSink;
use crate::timing::{Time, timestamp};

/// Messages that Claude Code sends in the user's name start with one of these.
const INJECTED: [&str; 3] = ["<task-notification>", "<local-command-caveat>", "<teammate-message"];
/// These flags mark a row in the user's name as Claude Code's own.
const INJECTED_FLAGS: [&str; 3] = ["isMeta", "isCompactSummary", "isSynthetic"];

pub(crate) fn recognises(row: &Json) -> bool {
    match row["type"].text() {
        "user" | "assistant" => row["message"].has("content"),
        "system" => row["subtype"].text() == "init" && row.has("session_id"),
        "summary" => row.has("leafUuid"),
        _ => row.has("isSidechain"),
    }
}

#[derive(Default)]
pub(crate) struct Session {
    main: Conversation,
    subagents: Vec<Conversation>,
    /// Finds a subagent by its id or, in versions that gave it none, by the uuid of any of its
    /// rows.
    subagent_of: HashMap<String, usize>,
    /// Holds a digest of each row so far, because resuming a session writes some rows again.
    seen: HashSet<u64>,
}

impl Stream for Session {
    fn add(&mut self, row: &Json, _runs: &mut RunSink) -> Result<(), Invalid> {
        let role = match row["type"].text() {
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => {
                if !self.is_repeated(row) {
                    add_notice(self.thread(row), row);
                }
                return Ok(());
            }
        };
        if !row["message"].is_object() {
            return Err(Invalid::new("message", "expected an object"));
        }
        if self.is_repeated(row) {
            return Ok(());
        }
        let message =
            Message::with_role(&row["message"], role).map_err(|error| error.within("message"))?;
        add_message(self.thread(row), row, &message);
        Ok(())
    }

    fn finish(self: Box<Self>, runs: &mut RunSink) {
        let threads = [self.main].into_iter().chain(self.subagents);
        threads.for_each(|thread| runs.add(None, thread.finish(Remembers::Directory)));
    }
}

impl Session {
    /// Returns whether a row came before. The content is compared too, since anonymised logs give
    /// many rows one uuid.
    fn is_repeated(&mut self, row: &Json) -> bool {
        let identity = row["uuid"].or(&row["timestamp"]);
        let digest =
            self.seen.hasher().hash_one((identity, &row["type"], &row["message"]["content"]));
        !identity.is_null() && !self.seen.insert(digest)
    }

    fn thread(&mut self, row: &Json) -> &mut Conversation {
        let spawning_call = row["parent_tool_use_id"].as_str();
        if !row["isSidechain"].is_true() && spawning_call.is_none() {
            return &mut self.main;
        }
        let agent = spawning_call.or(row["agentId"].as_str());
        let parent = row["parentUuid"].or(&row["logicalParentUuid"]).as_str();
        let known = agent.or(parent).and_then(|key| self.subagent_of.get(key).copied());
        let starts_chain = agent.is_some() || (parent.is_none() && row.has("parentUuid"));
        let latest = self.subagents.len().checked_sub(1).filter(|_| !starts_chain);
        let index = known.or(latest).unwrap_or_else(|| {
            self.subagents.push(Conversation::default());
            self.subagents.len() - 1
        });
        self.subagent_of.extend(agent.or(row["uuid"].as_str()).map(|key| (key.to_owned(), index)));
        &mut self.subagents[index]
    }
}

fn add_notice(conversation: &mut Conversation, row: &Json) {
    match (row["type"].text(), row["subtype"].or(&row["attachment"]["type"]).text()) {
        ("system", "init") => conversation.note_directory(|| row["cwd"].name()),
        ("system", "compact_boundary") => conversation.tick(timestamp(row)),
        ("attachment", "queued_command") => {
            add_prompt(conversation, row, &message::text_of(&row["attachment"]["prompt"]));
        }
        _ => {}
    }
}

fn add_message(conversation: &mut Conversation, row: &Json, message: &Message) {
    let at = timestamp(row);
    conversation.note_directory(|| row["cwd"].name());
    if message.role == Role::Assistant {
        return add_reply(conversation, row, message, at);
    }
    for result in &message.results {
        conversation.answer(result.id, at, |call| {
            output::outcome(call, result, Some(row).filter(|_| message.results.len() == 1))
        });
    }
    if message.results.is_empty() || !output::without_reminders(&message.text).is_empty() {
        add_prompt(conversation, row, &message.text);
    }
}

fn add_prompt(conversation: &mut Conversation, row: &Json, text: &str) {
    let is_injected = INJECTED.iter().any(|start| text.starts_with(start))
        || INJECTED_FLAGS.iter().any(|flag| row[*flag].is_true());
    if is_injected {
        conversation.context(text, timestamp(row));
    } else {
        conversation.user(text, timestamp(row));
    }
}

fn add_reply(conversation: &mut Conversation, row: &Json, message: &Message, at: Time) {
    let reply = &row["message"];
    // Claude Code words errors and placeholders as replies, though no model wrote them.
    if reply["model"].text() == "<synthetic>" || row["isApiErrorMessage"].is_true() {
        return conversation.context(&message.text, at);
    }
    let id = message::id(reply["id"].or(&row["requestId"]));
    conversation.begin_reply_if_new(id, at);
    // Some versions write the message so far in each row, instead of its newest part.
    let is_said = conversation.last_turn().is_some_and(|turn| turn.text == message.text);
    conversation.say(if is_said { "" } else { &message.text }, at);
    conversation.note_reasoning(message.has_reasoning);
    for call in &message.calls {
        if !conversation.knows(call.id) {
            conversation.call(call.id, call.to_call());
        }
    }
    conversation.count(message::usage(&reply["usage"]));
    conversation.note_model(&reply["model"]);
}
