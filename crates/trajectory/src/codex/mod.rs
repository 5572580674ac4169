//! Reads Codex's session files of each generation, and the output of `codex exec --json`.

mod commands;
mod output;
mod script;

use std::collections::HashMap;

use runahead_wire::json::{Invalid, Json};
use runahead_wire::message::{self, Message, Role, Usage};
use serde_json::json;

use self::output::Progress;
use crate::conversation::{Conversation, Outcome};
use crate::messages::count_unknown;
use crate::stream::Stream;
use crate::task::RunSink;
use crate::timing::{Time, timestamp};
use crate::{Call, Remembers, Speaker};

/// Messages that Codex sends in the user's name start with one of these.
const INJECTED: [&str; 7] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<INSTRUCTIONS>",
    "<skill>",
    "<subagent_notification>",
    "<turn_aborted>",
];

pub(crate) fn recognises(row: &Json) -> bool {
    match row["type"].as_str() {
        Some("session_meta" | "turn_context" | "response_item" | "event_msg") => row.has("payload"),
        Some(kind) => kind == "thread.started",
        None => {
            let is_header = row.has("id") && row.has("timestamp") && row.has("instructions");
            (is_header && !row.has("input") && !row.has("messages"))
                || row["record_type"].text() == "state"
                || (row["session"].is_object() && row["items"].is_list())
        }
    }
}

#[derive(Default)]
pub(crate) struct Session {
    conversation: Conversation,
    /// The last token counts of the session and of the request. Codex often repeats them.
    last_count: [Usage; 2],
    /// These tokens were counted before their reply was written down.
    early_usage: Usage,
    system: Option<String>,
    /// This holds what each call has reported, by the call's position in the run.
    progress: HashMap<usize, Progress>,
}

impl Stream for Session {
    fn add(&mut self, row: &Json, runs: &mut RunSink) -> Result<(), Invalid> {
        let (payload, at) = (&row["payload"], timestamp(row));
        match row["type"].text() {
            "session_meta" | "turn_context" => self.add_settings(payload),
            "response_item" if !payload.is_object() => {
                return Err(Invalid::new("payload", "expected an object"));
            }
            "response_item" => {
                count_unknown(payload, runs);
                self.add_item(payload, at).map_err(|error| error.within("payload"))?
            }
            "event_msg" => self.add_event(payload, at),
            "compacted" => {
                self.early_usage = Usage::default();
                self.conversation.context(payload["message"].text(), at);
            }
            "item.completed" => self.add_summary(&row["item"]),
            "turn.completed" => self.conversation.tick(None),
            "" if row["session"].is_object() => {
                self.add_settings(&row["session"]);
                row["items"].each("items", |item| self.add_item(item, None))?;
            }
            // Early versions write items bare, and without a time.
            _ => self.add_item(row, at)?,
        }
        Ok(())
    }

    fn finish(self: Box<Self>, runs: &mut RunSink) {
        let mut run = self.conversation.finish(Remembers::Nothing, runs);
        run.system = self.system.unwrap_or_default().into();
        commands::recover(&mut run.turns, self.progress, runs);
        runs.add(None, run);
    }
}

impl Session {
    fn add_settings(&mut self, settings: &Json) {
        let instructions = &settings["base_instructions"];
        self.system = self.system.take().or_else(|| instructions["text"].or(instructions).name());
        self.conversation.note_model(&settings["model"]);
        self.conversation.note_directory(|| settings["cwd"].name());
    }

    fn add_item(&mut self, item: &Json, at: Time) -> Result<(), Invalid> {
        let Some(message) = Message::read(item)? else { return Ok(()) };
        let text = &*message.text;
        match message.role {
            Role::System => self.conversation.context(text, at),
            Role::User if INJECTED.iter().any(|start| text.trim_start().starts_with(start)) => {
                self.conversation.note_directory(|| {
                    let (_, rest) = text.split_once("<cwd>")?;
                    rest.split_once("</cwd>").map(|(directory, _)| directory.to_owned())
                });
                self.conversation.context(text, at);
            }
            Role::User => {
                self.early_usage = Usage::default();
                self.conversation.user(text, at);
            }
            Role::Assistant => {
                self.reply(text, at);
                self.conversation.note_reasoning(message.has_reasoning);
                for call in &message.calls {
                    self.conversation.call(call.id, call.to_call());
                }
            }
            Role::Tool => {
                for result in &message.results {
                    let mut reported = Progress::default();
                    let position = self.conversation.answer(result.id, at, |call| {
                        let outcome;
                        (outcome, reported) =
                            output::outcome(call, &result.text, item["output"].items());
                        outcome
                    });
                    self.progress.extend(position.map(|position| (position, reported)));
                }
            }
        }
        Ok(())
    }

    /// Adds text to the open reply, or begins one. A reply ends only when something other than the
    /// model speaks.
    fn reply(&mut self, text: &str, at: Time) {
        if !self.conversation.is_reply_open() {
            self.conversation.begin_reply(None, at);
            self.conversation.count(std::mem::take(&mut self.early_usage));
        }
        self.conversation.say(text, at);
    }

    /// Reads the few events that matter. Most only repeat an item for the user interface.
    fn add_event(&mut self, event: &Json, at: Time) {
        match event["type"].text() {
            "task_started" | "turn_started" | "turn_aborted" => self.conversation.tick(at),
            "token_count" if event["info"].is_object() => self.add_count(&event["info"]),
            _ => {}
        }
    }

    fn add_count(&mut self, info: &Json) {
        let count =
            ["total_token_usage", "last_token_usage"].map(|name| message::usage(&info[name]));
        let [_, usage] = count;
        if std::mem::replace(&mut self.last_count, count) == count || usage.prompt_tokens == Some(0)
        {
            return;
        }
        match self.conversation.last_turn() {
            Some(turn) if turn.speaker == Speaker::Actor && turn.prompt_tokens.is_none() => {
                self.conversation.count(usage);
            }
            _ => self.early_usage = usage,
        }
    }

    /// Reads an item of `codex exec --json`, which reports what was done and not the model's own
    /// calls.
    fn add_summary(&mut self, item: &Json) {
        let kind = item["type"].or(&item["item_type"]).text();
        let (call, output) = match kind {
            "agent_message" | "assistant_message" => return self.reply(item["text"].text(), None),
            "reasoning" => {
                self.reply("", None);
                return self.conversation.note_reasoning(true);
            }
            "command_execution" => {
                let call = Call::new(kind, json!({ "command": item["command"].text() }));
                (call, &item["aggregated_output"])
            }
            "file_change" => {
                (Call::new(kind, json!({ "changes": item["changes"].to_value() })), &Json::Null)
            }
            "mcp_tool_call" => {
                let call = Call::new(item["tool"].text(), item["arguments"].to_value());
                (call, item["result"]["content"].or(&item["error"]["message"]))
            }
            _ => return,
        };
        let failed = matches!(item["status"].text(), "failed" | "declined");
        let exit_code = item["exit_code"].as_integer().or(failed.then_some(1));
        self.reply("", None);
        self.conversation.call(None, call);
        self.conversation
            .answer(None, None, |_| Outcome::new(&message::text_of(output), exit_code));
    }
}
