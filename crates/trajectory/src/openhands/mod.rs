//! OpenHands' events, of the application or of its SDK: bare, or a run's worth in each record.

mod action;
mod events;
mod output;
mod sdk;

use std::collections::HashMap;

pub(crate) use self::output::Printed;
use crate::conversation::{Conversation, Outcome, Time};
use crate::error::Cause;
use crate::formats::Stream;
use crate::json::Json;
use crate::message::Usage;
use crate::task::{Recording, repository_label};
use crate::{Remembers, Shell, Trajectory};

/// Where evaluations, shared conversations and the server's API keep a run's events.
const EVENT_LISTS: [&str; 4] = ["history", "events", "trajectory", "items"];

const LIMITS: [&str; 4] =
    ["maximum iteration", "maximum budget", "stuck in a loop", "MaxIterations"];

pub(crate) fn recognises(record: &Json) -> bool {
    is_event(record) || event_list(record).is_some()
}

/// Early evaluations list pairs of an action and its observation.
fn is_event(event: &Json) -> bool {
    let event = event[0].or(event);
    events::recognises(event) || sdk::recognises(event)
}

fn event_list(record: &Json) -> Option<&'static str> {
    EVENT_LISTS.into_iter().find(|key| record[*key].items().iter().any(is_event))
}

#[derive(Default)]
pub(crate) struct Runs {
    recordings: Vec<Recording>,
    /// The run of the events that stand outside any record.
    bare: Run,
}

impl Stream for Runs {
    fn add(&mut self, record: &Json) -> Result<(), Cause> {
        let Some(key) = event_list(record) else { return self.bare.add(record) };
        let mut run = Run::default();
        record[key].each(key, |event| run.add(event))?;
        self.recordings.push(run.finish(record));
        Ok(())
    }

    fn take_whole(&mut self) -> Vec<Recording> {
        std::mem::take(&mut self.recordings)
    }

    fn finish(self: Box<Self>) -> Vec<Recording> {
        vec![self.bare.finish(&Json::Null)]
    }
}

#[derive(Default)]
struct Run {
    conversation: Conversation,
    model: Option<String>,
    directory: Option<String>,
    /// A command may have left the starting directory.
    has_moved: bool,
    reached_limit: bool,
    /// The id of each action's call, by the id of its event.
    call_ids: HashMap<String, String>,
    /// The SDK's running total of tokens, and the part of it that is the next reply's.
    total_usage: Usage,
    next_usage: Usage,
}

impl Run {
    fn add(&mut self, event: &Json) -> Result<(), Cause> {
        if event.is_list() {
            event.each("", |event| self.add(event))
        } else if event.has("kind") && !events::recognises(event) {
            sdk::add(self, event)
        } else {
            events::add(self, event)
        }
    }

    /// `directory` is where the shell was after the call.
    fn answer(&mut self, id: Option<&str>, at: Time, outcome: Outcome, directory: Option<&str>) {
        self.conversation.answer(id, at, |call| {
            let command = call.arguments()["command"].as_str().unwrap_or_default();
            self.has_moved |= command.contains("cd ");
            if self.directory.is_none() && !self.has_moved {
                self.directory = directory.map(str::to_owned);
            }
            outcome
        });
    }

    fn note_error(&mut self, error: &str) {
        self.reached_limit |= LIMITS.iter().any(|limit| error.contains(limit));
    }

    /// `record` is the evaluation's or the resolver's report on the run.
    fn finish(mut self, record: &Json) -> Recording {
        self.note_error(record["error"].text());
        let issue = ["owner", "repo", "number"].map(|key| record["issue"][key].name());
        let task = match issue {
            [Some(owner), Some(name), Some(number)] => Some(format!("{owner}__{name}-{number}")),
            _ => record["instance_id"].name(),
        };
        let (metadata, report) =
            (&record["metadata"], record["report"].or(&record["test_result"]["report"]));
        let configured =
            metadata["llm_config"].or(&metadata["llm"])["model"].or(&metadata["model_name"]);
        let trajectory = Trajectory {
            model: self.model.or_else(|| configured.name()),
            labels: repository_label(task.as_deref()),
            success: report["resolved"].or(&record["resolved"]).or(&record["success"]).as_bool(),
            ended_at_limit: self.reached_limit,
            shell: Shell {
                directory: self.directory,
                remembers: Remembers::Session,
                ..Shell::default()
            },
            turns: self.conversation.finish(),
            ..Trajectory::default()
        };
        Recording { task, trajectory }
    }
}
