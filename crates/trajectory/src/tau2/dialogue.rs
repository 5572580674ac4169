//! Turns the messages of one τ²-bench simulation into turns.

use runahead_wire::json::{Invalid, Json, decode};
use runahead_wire::message::{self, Role, Text, Usage};
use runahead_wire::reasoning;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::timing::{IsoTime, estimate_missing, gap};
use crate::trajectory::{harness_turn, system_turn};
use crate::{Action, Call, Observation, Speaker, Turn};

#[derive(Deserialize)]
pub(super) struct Message {
    #[serde(default)]
    content: Text,
    tool_calls: Option<Vec<ToolCall>>,
    timestamp: Option<IsoTime>,
    usage: Option<Usage>,
    id: Option<String>,
    error: Option<bool>,
    #[serde(skip)]
    has_reasoning: bool,
}

#[derive(Deserialize)]
struct ToolCall {
    id: Option<String>,
    name: String,
    arguments: Map<String, Value>,
}

/// A message, with its index in the log and its role.
pub(super) type Numbered = (usize, Role, Message);

/// Decodes the messages whose role is known.
pub(super) fn read_messages(list: &Json) -> Result<Vec<Numbered>, Invalid> {
    let (mut messages, mut index) = (Vec::new(), 0);
    list.each("messages", |json| {
        if let Some(role) = message::role(json) {
            let has_reasoning = role == Role::Assistant && reasoning::is_in(json);
            messages.push((index, role, Message { has_reasoning, ..decode(json)? }));
        } else if json["role"].as_str().is_none() && !json.has("type") {
            return Err(Invalid::new("role", "expected the message's role"));
        }
        index += 1;
        Ok(())
    })?;
    Ok(messages)
}

/// Returns how many opening messages no model wrote: the task's own history, or else the greeting.
pub(super) fn given_messages(initial_state: &Value, first: Option<&Numbered>, solo: bool) -> usize {
    let is_greeting =
        |(_, role, first): &Numbered| *role == Role::Assistant && first.tool_calls.is_none();
    match initial_state["message_history"].as_array() {
        Some(history) if !history.is_empty() => history.len(),
        _ => usize::from(!solo && first.is_some_and(is_greeting)),
    }
}

/// Makes the turns of a simulation, whose first `given` messages no model wrote.
pub(super) fn turns(
    ticket: Option<String>,
    start: Option<IsoTime>,
    messages: Vec<Numbered>,
    given: usize,
) -> Result<Vec<Turn>, Invalid> {
    let mut dialogue = Dialogue {
        turns: ticket.into_iter().map(harness_turn).collect(),
        call_ids: Vec::new(),
        clock: start.map(|time| time.seconds),
    };
    for (position, (index, role, message)) in messages.into_iter().enumerate() {
        dialogue
            .add(if position < given { Role::System } else { role }, message)
            .map_err(|problem| Invalid::new(format!("messages[{index}]"), problem))?;
    }
    estimate_missing(&mut dialogue.turns);
    Ok(dialogue.turns)
}

struct Dialogue {
    turns: Vec<Turn>,
    /// The ids of the last turn's calls.
    call_ids: Vec<Option<String>>,
    /// The timestamp of the last message.
    clock: Option<f64>,
}

impl Dialogue {
    fn add(&mut self, role: Role, message: Message) -> Result<(), String> {
        let now = message.timestamp.map(|time| time.seconds);
        let seconds = gap(self.clock, now);
        self.clock = now;
        match role {
            Role::System => self.turns.push(system_turn(message.content.0)),
            Role::Assistant => self.add_turn(Speaker::Actor, message, seconds),
            Role::User => self.add_turn(Speaker::User, message, seconds),
            Role::Tool => self.add_result(message, seconds)?,
        }
        Ok(())
    }

    fn add_turn(&mut self, speaker: Speaker, message: Message, seconds: Option<f64>) {
        let Usage { prompt_tokens, completion_tokens, .. } = message.usage.unwrap_or_default();
        let calls = message.tool_calls.into_iter().flatten();
        let (call_ids, actions) = calls
            .map(|call| (call.id, Action::new(Call::new(call.name, call.arguments.into()), None)))
            .unzip();
        self.call_ids = call_ids;
        self.turns.push(Turn {
            speaker,
            text: message.content.0,
            reasoning: Turn::unstored_reasoning(message.has_reasoning),
            actions,
            seconds,
            prompt_tokens,
            completion_tokens,
            ..Turn::default()
        });
    }

    fn add_result(&mut self, message: Message, seconds: Option<f64>) -> Result<(), String> {
        let actions = self.turns.last_mut().into_iter().flat_map(|turn| &mut turn.actions);
        // Some providers repeat an id within a turn, so an answered call is passed over.
        let (action, _) = actions
            .zip(&self.call_ids)
            .find(|(action, id)| action.result.is_none() && **id == message.id)
            .ok_or("a tool result that answers no call of the turn before it")?;
        let exit_code = (message.error == Some(true)).then_some(1);
        action.result = Some(Observation { content: message.content.0.into(), exit_code });
        action.tool_seconds = seconds;
        Ok(())
    }
}
