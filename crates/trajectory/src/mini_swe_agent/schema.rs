//! Declares the fields of a mini-swe-agent log that are read.

use std::collections::BTreeMap;

use runahead_wire::message::{Text, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::timing::Seconds;

#[derive(Default, Deserialize)]
pub(super) struct Log {
    pub instance_id: Option<String>,
    #[serde(default)]
    pub info: Info,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Info {
    pub exit_status: Option<String>,
    pub config: Config,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub agent: AgentConfig,
    pub model: ModelConfig,
    pub environment: EnvironmentConfig,
}

#[derive(Default, Deserialize)]
pub(super) struct AgentConfig {
    pub action_regex: Option<String>,
}

#[derive(Default, Deserialize)]
pub(super) struct ModelConfig {
    pub model_name: Option<String>,
    pub action_regex: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct EnvironmentConfig {
    pub cwd: Option<String>,
    /// The values may have any type, because in the YAML configuration `TQDM_DISABLE: 1` is a
    /// number.
    pub env: BTreeMap<String, Value>,
    pub timeout: Option<Seconds>,
}

#[derive(Deserialize)]
pub(super) struct Message {
    pub role: Role,
    #[serde(default)]
    pub content: Text,
    pub extra: Option<Extra>,
}

pub(super) const ROLES: [&str; 5] = ["system", "user", "assistant", "tool", "exit"];

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    System,
    User,
    Assistant,
    Tool,
    Exit,
}

/// Format 1 has only `response`.
#[derive(Default, Deserialize)]
pub(super) struct Extra {
    pub response: Option<Response>,
    pub timestamp: Option<f64>,
    pub actions: Option<Vec<Command>>,
    pub raw_output: Option<String>,
    pub returncode: Option<i32>,
    pub exception_info: Option<String>,
    pub interrupt_type: Option<String>,
    pub exit_status: Option<String>,
}

#[derive(Default, Deserialize)]
pub(super) struct Response {
    pub created: Option<f64>,
    pub usage: Option<Usage>,
}

#[derive(Deserialize)]
pub(super) struct Command {
    pub command: String,
}
