//! τ²-bench results: one file holds the tasks and many simulations of them.

mod customer;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::Cause;
use crate::json::{Json, decode, decode_known};
use crate::message::{Text, Usage, harness_turn, system_turn};
use crate::task::Recording;
use crate::timing::{IsoTime, estimate_missing, gap};
use crate::{Action, Call, Observation, Speaker, Trajectory, Turn};

/// τ²-bench's own threshold for a success.
pub(crate) const FULL_REWARD: f64 = 1.0 - 1e-6;

const ROLES: [&str; 4] = ["system", "assistant", "user", "tool"];

#[derive(Deserialize)]
struct Results {
    info: Info,
    tasks: Vec<Task>,
    simulations: Vec<Simulation>,
}

#[derive(Deserialize)]
struct Info {
    agent_info: AgentInfo,
    environment_info: EnvironmentInfo,
}

#[derive(Deserialize)]
struct AgentInfo {
    implementation: String,
    llm: Option<String>,
}

#[derive(Deserialize)]
struct EnvironmentInfo {
    domain_name: String,
}

#[derive(Deserialize)]
struct Task {
    id: String,
    ticket: Option<String>,
    #[serde(default)]
    user_scenario: Value,
    #[serde(default)]
    initial_state: Value,
    #[serde(default)]
    evaluation_criteria: Value,
}

#[derive(Deserialize)]
struct Simulation {
    task_id: String,
    trial: Option<u32>,
    start_time: Option<IsoTime>,
    termination_reason: Option<String>,
    reward_info: Option<Reward>,
    #[serde(skip)]
    messages: Vec<(usize, Message)>,
}

#[derive(Deserialize)]
struct Reward {
    reward: Option<f64>,
}

#[derive(Deserialize)]
struct Message {
    role: Role,
    #[serde(default)]
    content: Text,
    tool_calls: Option<Vec<ToolCall>>,
    timestamp: Option<IsoTime>,
    usage: Option<Usage>,
    id: Option<String>,
    error: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    System,
    Assistant,
    User,
    Tool,
}

#[derive(Deserialize)]
struct ToolCall {
    id: Option<String>,
    name: String,
    arguments: Map<String, Value>,
}

pub(crate) fn recognises(document: &Json) -> bool {
    document.has("simulations")
}

pub(crate) fn read(document: &Json, _file_stem: &str) -> Result<Vec<Recording>, Cause> {
    let Results { info, tasks, simulations } = decode(document)?;
    let tasks: HashMap<&str, &Task> = tasks.iter().map(|task| (task.id.as_str(), task)).collect();
    let mut runs = Vec::new();
    for (index, mut simulation) in simulations.into_iter().enumerate() {
        let path = format!("simulations[{index}]");
        let messages = &document["simulations"][index]["messages"];
        simulation.messages = decode_known(messages, &format!("{path}.messages"), "role", &ROLES)?;
        let task = tasks.get(simulation.task_id.as_str()).ok_or_else(|| {
            let problem = format!("no task has the id {:?}", simulation.task_id);
            Cause::invalid(format!("{path}.task_id"), problem)
        })?;
        runs.push(read_simulation(simulation, task, &info, &path)?);
    }
    customer::label(&mut runs, &tasks);
    let named = |run: Trajectory| Recording { task: Some(run.task.clone()), trajectory: run };
    Ok(runs.into_iter().map(named).collect())
}

fn read_simulation(
    simulation: Simulation,
    task: &Task,
    info: &Info,
    path: &str,
) -> Result<Trajectory, Cause> {
    let domain = &info.environment_info.domain_name;
    let solo = info.agent_info.implementation.contains("solo");
    let messages = simulation.messages;
    let given = given_messages(task, messages.first().map(|(_, first)| first), solo);

    let mut dialogue = Dialogue {
        turns: task.ticket.iter().filter(|_| solo).cloned().map(harness_turn).collect(),
        call_ids: Vec::new(),
        clock: simulation.start_time.map(|time| time.0),
    };
    for (position, (index, message)) in messages.into_iter().enumerate() {
        if position < given {
            dialogue.add_given(message);
        } else {
            let invalid = |problem| Cause::invalid(format!("{path}.messages[{index}]"), problem);
            dialogue.add(message).map_err(invalid)?;
        }
    }
    estimate_missing(&mut dialogue.turns);

    let reason = simulation.termination_reason.as_deref();
    Ok(Trajectory {
        task: simulation.task_id,
        trial: simulation.trial,
        model: info.agent_info.llm.clone(),
        domain: Some(if solo { format!("{domain}-solo") } else { domain.clone() }),
        success: simulation.reward_info.and_then(|info| info.reward).map(|r| r >= FULL_REWARD),
        ended_at_limit: matches!(reason, Some("max_steps" | "too_many_errors")),
        setup: json!({ "domain": domain, "solo": solo, "initial_state": task.initial_state }),
        turns: dialogue.turns,
        ..Trajectory::default()
    })
}

/// How many opening messages no model wrote: the task's own history, or else the greeting.
fn given_messages(task: &Task, first: Option<&Message>, solo: bool) -> usize {
    let is_greeting = |first: &Message| first.role == Role::Assistant && first.tool_calls.is_none();
    match task.initial_state["message_history"].as_array() {
        Some(history) if !history.is_empty() => history.len(),
        _ => usize::from(!solo && first.is_some_and(is_greeting)),
    }
}

struct Dialogue {
    turns: Vec<Turn>,
    /// The ids of the last turn's calls.
    call_ids: Vec<Option<String>>,
    /// The timestamp of the last message.
    clock: Option<f64>,
}

impl Dialogue {
    fn add_given(&mut self, message: Message) {
        self.clock = message.timestamp.map(|time| time.0);
        self.turns.push(system_turn(message.content.0));
    }

    fn add(&mut self, message: Message) -> Result<(), String> {
        let now = message.timestamp.map(|time| time.0);
        let seconds = gap(self.clock, now);
        self.clock = now;
        match message.role {
            Role::System => self.add_given(message),
            Role::Assistant => self.add_turn(Speaker::Actor, message, seconds),
            Role::User => self.add_turn(Speaker::User, message, seconds),
            Role::Tool => self.add_result(message, seconds)?,
        }
        Ok(())
    }

    fn add_turn(&mut self, speaker: Speaker, message: Message, seconds: Option<f64>) {
        let Usage { prompt_tokens, completion_tokens } = message.usage.unwrap_or_default();
        let calls = message.tool_calls.into_iter().flatten();
        let (call_ids, actions) = calls
            .map(|call| (call.id, Action::new(Call::new(call.name, call.arguments.into()), None)))
            .unzip();
        self.call_ids = call_ids;
        self.turns.push(Turn {
            speaker,
            text: message.content.0,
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
