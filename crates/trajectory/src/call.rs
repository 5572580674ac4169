//! A tool call in its one canonical form, and what it returned.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

/// A tool call. Equality is type-strict (`2` is not `2.0`) and ignores key order. Cheap to clone.
#[derive(Clone, Deserialize)]
#[serde(from = "Fields")]
pub struct Call(Arc<Canonical>);

struct Canonical {
    fields: Fields,
    arguments_text: String,
}

#[derive(Serialize, Deserialize)]
struct Fields {
    function_name: String,
    arguments: Value,
}

impl Call {
    pub fn new(name: impl Into<String>, mut arguments: Value) -> Self {
        arguments.sort_all_objects();
        let arguments_text = arguments.to_string();
        let fields = Fields { function_name: name.into(), arguments };
        Self(Arc::new(Canonical { fields, arguments_text }))
    }

    /// A call of the shell environment's tool.
    pub fn bash(command: &str) -> Self {
        Self::new("bash", serde_json::json!({ "command": command }))
    }

    pub fn name(&self) -> &str {
        &self.0.fields.function_name
    }

    pub fn arguments(&self) -> &Value {
        &self.0.fields.arguments
    }

    /// The arguments as compact JSON with sorted keys.
    pub fn arguments_text(&self) -> &str {
        &self.0.arguments_text
    }
}

impl From<Fields> for Call {
    fn from(fields: Fields) -> Self {
        Self::new(fields.function_name, fields.arguments)
    }
}

impl Serialize for Call {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.fields.serialize(serializer)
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

/// All that the actor sees of a call's result.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Observation {
    /// The output alone, without a harness's template around it.
    pub content: Arc<str>,
    /// A command's exit status; 1 where a tool flagged an error. Absent if the tool has neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
}
