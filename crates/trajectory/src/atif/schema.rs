//! Declares the fields of ATIF that are read and written, and runahead's own under `extra`.

use std::collections::BTreeMap;
use std::sync::Arc;

use runahead_wire::message::{Text, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::timing::Seconds;
use crate::{ServedFrom, Shell, Speaker};

#[derive(Serialize, Deserialize)]
pub(super) struct Root<Steps> {
    pub schema_version: String,
    pub agent: Agent,
    #[serde(skip_deserializing)]
    pub steps: Steps,
    pub extra: Option<RootExtra>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Agent {
    pub name: String,
    pub version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub model_name: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub tool_definitions: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RootExtra {
    pub runahead: Option<Run>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Run {
    pub format: u64,
    pub task: Option<String>,
    pub trial: Option<u32>,
    pub domain: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub success: Option<bool>,
    pub ended_at_limit: bool,
    pub setup: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub criteria: Value,
    pub shell: Shell,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub system: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began_at: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Step {
    #[serde(skip_deserializing)]
    pub step_id: usize,
    #[serde(with = "Source")]
    pub source: Speaker,
    #[serde(default)]
    pub message: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_calls: Option<Vec<ToolCall>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observation: Option<Results>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Usage>,
    pub extra: Option<StepExtra>,
    #[serde(skip_serializing)]
    pub timestamp: Option<String>,
    #[serde(skip_serializing)]
    pub model_name: Option<String>,
    #[serde(skip_serializing)]
    pub is_copied_context: Option<bool>,
}

/// ATIF's names for the speakers.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Speaker", rename_all = "snake_case", expecting = "enum Source")]
enum Source {
    System,
    User,
    #[serde(rename = "agent")]
    Actor,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StepExtra {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_seconds: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_seconds: Option<Seconds>,
    #[serde(skip_serializing_if = "is_default")]
    pub seconds_include_tools: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub seconds_estimated: bool,
    /// The model reasoned. ATIF's own `reasoning_content` cannot say so without the text.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoned: bool,
    /// ATIF allows calls and metrics on the agent's steps only, so a user's are kept here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_calls: Option<Vec<ToolCall>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_observation: Option<Results>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_metrics: Option<Usage>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ToolCall {
    pub tool_call_id: Option<String>,
    pub function_name: String,
    pub arguments: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra: Option<CallExtra>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CallExtra {
    /// Holds arguments that are not an object, for which ATIF has no field.
    pub arguments_json: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Results {
    pub results: Vec<ToolResult>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ToolResult {
    pub source_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Text>,
    pub extra: Option<ResultExtra>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ResultExtra {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_seconds: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_from: Option<ServedFrom>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_before_end: Option<Seconds>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
