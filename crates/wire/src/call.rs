//! Defines a tool call in a canonical form, so that calls from any API or log can be compared.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool call. Equality is type-strict (`2` is not `2.0`) and ignores key order. Cloning is cheap.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Fields")]
pub struct Call(Arc<Fields>);

#[derive(Serialize, Deserialize)]
struct Fields {
    function_name: String,
    arguments: Value,
    #[serde(skip)]
    arguments_text: String,
}

impl Call {
    pub fn new(name: impl Into<String>, mut arguments: Value) -> Self {
        arguments.sort_all_objects();
        let arguments_text = arguments.to_string();
        Self(Arc::new(Fields { function_name: name.into(), arguments, arguments_text }))
    }

    /// Makes a call from arguments given as JSON text. Blank text means that there are none. Text
    /// that is not valid JSON, such as arguments that a model left unfinished, is kept as a string.
    pub fn parse(name: &str, arguments: &str) -> Self {
        let text = if arguments.trim().is_empty() { "{}" } else { arguments };
        Self::new(name, serde_json::from_str(text).unwrap_or_else(|_| text.into()))
    }

    /// Makes a call of the shell environment's tool.
    pub fn bash(command: &str) -> Self {
        Self::new("bash", serde_json::json!({ "command": command }))
    }

    pub fn name(&self) -> &str {
        &self.0.function_name
    }

    pub fn arguments(&self) -> &Value {
        &self.0.arguments
    }

    /// Returns the arguments as compact JSON with sorted keys.
    pub fn arguments_text(&self) -> &str {
        &self.0.arguments_text
    }
}

impl From<Fields> for Call {
    fn from(fields: Fields) -> Self {
        Self::new(fields.function_name, fields.arguments)
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name() && self.arguments_text() == other.arguments_text()
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.name(), self.arguments_text()).hash(state);
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name(), self.arguments_text())
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
