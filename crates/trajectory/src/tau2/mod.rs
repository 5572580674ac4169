//! Reads τ²-bench results, in which one file holds the tasks and many simulations of them.

mod customer;

use std::collections::HashMap;

use runahead_wire::json::{Invalid, Json, decode, decode_known};
use runahead_wire::message::{Role, Text, Usage};
use runahead_wire::reasoning;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::task::RunSink;
use crate::timing::{IsoTime, estimate_missing, gap};
use crate::trajectory::{harness_turn, system_turn};
use crate::{Action, Call, Observation, Speaker, Trajectory, Turn};

/// τ²-bench's own threshold for a success.
pub(crate) const FULL_REWARD: f64 = 1.0 - 1e-6;

const ROLES: [&str; 4] = ["system", "assistant", "user", "tool"];

const TASKS: &str = "tasks";
pub(crate) const SIMULATIONS: &str = "simulations";

/// The lists that grow with the number of runs.
pub(crate) const LISTS: [&str; 2] = [TASKS, SIMULATIONS];

#[derive(Deserialize)]
struct Results {
    info: Info,
    #[serde(rename = "tasks")]
    _tasks: Vec<IgnoredAny>,
    #[serde(rename = "simulations")]
    _simulations: Vec<IgnoredAny>,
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

/// The parts of a task that its runs need.
struct TaskSummary {
    ticket: Option<String>,
    /// The state is kept as JSON text, which takes a tenth of the memory.
    initial_state: String,
    customer: Option<String>,
}

#[derive(Deserialize)]
struct Simulation {
    task_id: String,
    trial: Option<u32>,
    start_time: Option<IsoTime>,
    termination_reason: Option<String>,
    reward_info: Option<Reward>,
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
    #[serde(skip)]
    has_reasoning: bool,
}

#[derive(Deserialize)]
struct ToolCall {
    id: Option<String>,
    name: String,
    arguments: Map<String, Value>,
}

pub(crate) fn recognises(document: &Json) -> bool {
    document.has(SIMULATIONS)
}

pub(crate) fn read(document: &Json, runs: &mut RunSink) -> Result<(), Invalid> {
    read_lists(document, |list, visit| document[list].each(list, visit), runs)
}

/// A function that is called with each item of a list.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&Json) -> Result<(), Invalid>;

/// Reads the results while holding one simulation at a time. `head` is the document, whose lists
/// may have been emptied, and `each` visits the items of one of the [`LISTS`].
pub(crate) fn read_lists<E: From<Invalid>>(
    head: &Json,
    each: impl Fn(&str, Visit<'_>) -> Result<(), E>,
    runs: &mut RunSink,
) -> Result<(), E> {
    let Results { info, .. } = decode(head)?;
    let mut tasks = HashMap::new();
    each(TASKS, &mut |task| {
        let task: Task = decode(task)?;
        let (customer, initial_state) =
            (customer::named_by_task(&task), task.initial_state.to_string());
        tasks.insert(task.id, TaskSummary { ticket: task.ticket, initial_state, customer });
        Ok(())
    })?;
    // All runs of a task get the same customer, even one that only a later run names.
    if tasks.values().any(|task| task.customer.is_none()) {
        each(SIMULATIONS, &mut |simulation| {
            let id = simulation["task_id"].text();
            if tasks.get(id).is_some_and(|task| task.customer.is_none()) {
                let found = customer::named_by_calls(&read_simulation(simulation, &tasks, &info)?);
                tasks.entry(id.into()).and_modify(|task| task.customer = found);
            }
            Ok(())
        })?;
    }
    each(SIMULATIONS, &mut |simulation| {
        let trajectory = read_simulation(simulation, &tasks, &info)?;
        runs.add(Some(trajectory.task.clone()), trajectory);
        Ok(())
    })
}

fn read_simulation(
    record: &Json,
    tasks: &HashMap<String, TaskSummary>,
    info: &Info,
) -> Result<Trajectory, Invalid> {
    let simulation: Simulation = decode(record)?;
    let messages: Vec<(_, Message)> =
        decode_known(&record["messages"], "messages", "role", &ROLES)?;
    let task = tasks.get(&simulation.task_id).ok_or_else(|| {
        Invalid::new("task_id", format!("no task has the id {:?}", simulation.task_id))
    })?;
    let initial_state: Value = serde_json::from_str(&task.initial_state).unwrap_or_default();
    let domain = &info.environment_info.domain_name;
    let solo = info.agent_info.implementation.contains("solo");
    let given = given_messages(&initial_state, messages.first().map(|(_, first)| first), solo);

    let mut dialogue = Dialogue {
        turns: task.ticket.iter().filter(|_| solo).cloned().map(harness_turn).collect(),
        call_ids: Vec::new(),
        clock: simulation.start_time.map(|time| time.seconds),
    };
    for (position, (index, mut message)) in messages.into_iter().enumerate() {
        message.has_reasoning =
            message.role == Role::Assistant && reasoning::is_in(&record["messages"][index]);
        if position < given {
            message.role = Role::System;
        }
        dialogue
            .add(message)
            .map_err(|problem| Invalid::new(format!("messages[{index}]"), problem))?;
    }
    estimate_missing(&mut dialogue.turns);

    let reason = simulation.termination_reason.as_deref();
    Ok(Trajectory {
        task: simulation.task_id,
        trial: simulation.trial,
        model: info.agent_info.llm.clone(),
        domain: Some(if solo { format!("{domain}-solo") } else { domain.clone() }),
        labels: task.customer.iter().map(|id| ("customer".into(), id.clone())).collect(),
        success: simulation.reward_info.and_then(|info| info.reward).map(|r| r >= FULL_REWARD),
        ended_at_limit: matches!(reason, Some("max_steps" | "too_many_errors")),
        setup: json!({ "domain": domain, "solo": solo, "initial_state": initial_state }),
        turns: dialogue.turns,
        ..Trajectory::default()
    })
}

/// Returns how many opening messages no model wrote: the task's own history, or else the greeting.
fn given_messages(initial_state: &Value, first: Option<&Message>, solo: bool) -> usize {
    let is_greeting = |first: &Message| first.role == Role::Assistant && first.tool_calls.is_none();
    match initial_state["message_history"].as_array() {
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
    fn add(&mut self, message: Message) -> Result<(), String> {
        let now = message.timestamp.map(|time| time.seconds);
        let seconds = gap(self.clock, now);
        self.clock = now;
        match message.role {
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
