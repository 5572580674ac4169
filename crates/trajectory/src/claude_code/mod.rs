//! Claude Code's session files and its `stream-json` output: a row for each part of a message.

mod output;

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use crate::conversation::{Conversation, Time};
use crate::error::Cause;
use crate::formats::Stream;
use crate::json::Json;
use crate::task::Recording;
use crate::timing::timestamp;
use crate::wire::{self, Message, Role};
use crate::{Remembers, Shell, Trajectory};

/// How the messages start that Claude Code sends in the user's name.
const INJECTED: [&str; 3] = ["<task-notification>", "<local-command-caveat>", "<teammate-message"];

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
    main: Thread,
    subagents: Vec<Thread>,
    /// A subagent by its id or, in versions that gave it none, by the uuid of each of its rows.
    subagent_of: HashMap<String, usize>,
    /// Digests of the rows so far. Resuming a session writes some of them again.
    seen: HashSet<u64>,
}

#[derive(Default)]
struct Thread {
    conversation: Conversation,
    model: Option<String>,
    directory: Option<String>,
}

impl Stream for Session {
    fn add(&mut self, row: &Json) -> Result<(), Cause> {
        let role = match row["type"].text() {
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => {
                if !self.is_repeated(row) {
                    self.thread(row).add_notice(row);
                }
                return Ok(());
            }
        };
        if !row["message"].is_object() {
            return Err(Cause::invalid("message", "expected an object"));
        }
        if self.is_repeated(row) {
            return Ok(());
        }
        let message = Message::with_role(&row["message"], role).map_err(|c| c.within("message"))?;
        self.thread(row).add_message(row, &message);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Vec<Recording> {
        [self.main].into_iter().chain(self.subagents).map(Thread::finish).collect()
    }
}

impl Session {
    /// The content is compared too, since anonymised logs give many rows one uuid.
    fn is_repeated(&mut self, row: &Json) -> bool {
        let identity = row["uuid"].or(&row["timestamp"]);
        let digest =
            self.seen.hasher().hash_one((identity, &row["type"], &row["message"]["content"]));
        !identity.is_null() && !self.seen.insert(digest)
    }

    fn thread(&mut self, row: &Json) -> &mut Thread {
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
            self.subagents.push(Thread::default());
            self.subagents.len() - 1
        });
        self.subagent_of.extend(agent.or(row["uuid"].as_str()).map(|key| (key.to_owned(), index)));
        &mut self.subagents[index]
    }
}

impl Thread {
    fn add_notice(&mut self, row: &Json) {
        match (row["type"].text(), row["subtype"].or(&row["attachment"]["type"]).text()) {
            ("system", "init") => self.note_directory(row),
            ("system", "compact_boundary") => self.conversation.tick(timestamp(row)),
            ("attachment", "queued_command") => {
                self.add_prompt(row, &wire::text_of(&row["attachment"]["prompt"]));
            }
            _ => {}
        }
    }

    fn add_message(&mut self, row: &Json, message: &Message) {
        let at = timestamp(row);
        self.note_directory(row);
        if message.role == Role::Assistant {
            return self.add_reply(row, message, at);
        }
        for result in &message.results {
            self.conversation.answer(result.id, at, |call| {
                output::outcome(call, result, Some(row).filter(|_| message.results.len() == 1))
            });
        }
        if message.results.is_empty() || !output::without_reminders(&message.text).is_empty() {
            self.add_prompt(row, &message.text);
        }
    }

    fn add_prompt(&mut self, row: &Json, text: &str) {
        let is_injected = INJECTED.iter().any(|start| text.starts_with(start))
            || ["isMeta", "isCompactSummary", "isSynthetic"]
                .iter()
                .any(|flag| row[*flag].is_true());
        if is_injected {
            self.conversation.context(text, timestamp(row));
        } else {
            self.conversation.user(text, timestamp(row));
        }
    }

    fn add_reply(&mut self, row: &Json, message: &Message, at: Time) {
        let (conversation, reply) = (&mut self.conversation, &row["message"]);
        // Claude Code words errors and placeholders as replies, though no model wrote them.
        if reply["model"].text() == "<synthetic>" || row["isApiErrorMessage"].is_true() {
            return conversation.context(&message.text, at);
        }
        let id = wire::id(reply["id"].or(&row["requestId"]));
        if !conversation.is_replying(id) {
            conversation.begin_reply(id, at);
        }
        // Some versions write the message so far in each row, instead of its newest part.
        let is_said = conversation.last_turn().is_some_and(|turn| turn.text == message.text);
        conversation.say(if is_said { "" } else { &message.text }, at);
        conversation.note_reasoning(message.has_reasoning);
        for call in &message.calls {
            if !conversation.knows(call.id) {
                conversation.call(call.id, call.to_call());
            }
        }
        conversation.count(wire::usage(&reply["usage"]));
        self.model = self.model.take().or_else(|| reply["model"].name());
    }

    fn note_directory(&mut self, row: &Json) {
        self.directory = self.directory.take().or_else(|| row["cwd"].name());
    }

    fn finish(self) -> Recording {
        let Self { conversation, model, directory } = self;
        let shell = Shell { directory, remembers: Remembers::Directory, ..Shell::default() };
        let trajectory =
            Trajectory { model, shell, turns: conversation.finish(), ..Default::default() };
        Recording { task: None, trajectory }
    }
}
