//! Tool calls put together from the fragments of a stream.

use runahead_trajectory::Call;
use serde_json::{Value, json};

/// One call as far as it has arrived.
#[derive(Default)]
pub(crate) struct PartialCall {
    /// The number by which the stream refers to the call.
    pub(crate) index: Option<u64>,
    pub(crate) name: String,
    arguments: String,
    nesting: Nesting,
    /// The arguments, once they are whole and valid.
    parsed: Option<Value>,
}

impl PartialCall {
    pub(crate) fn new(index: Option<u64>, name: &str) -> Self {
        Self { index, name: name.into(), ..Self::default() }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.parsed.is_some()
    }

    /// Adds a piece of JSON text, or the object that some servers send in its place.
    pub(crate) fn extend(&mut self, arguments: &Value) {
        let piece = match arguments {
            Value::Null => return,
            Value::String(text) => text,
            other => &other.to_string(),
        };
        self.arguments.push_str(piece);
        if !piece.trim().is_empty() {
            let closed = self.nesting.closes(piece);
            self.parsed = closed.then(|| serde_json::from_str(&self.arguments).ok()).flatten();
        }
    }

    /// Takes the server's last word on the arguments, if it has one, over the fragments.
    pub(crate) fn settle(&mut self, arguments: &Value) {
        if !arguments.is_null() && arguments != "" {
            *self = Self::new(self.index, &self.name);
            self.extend(arguments);
        }
        self.close();
    }

    /// No more fragments will come, so empty arguments mean that there are none.
    pub(crate) fn close(&mut self) {
        if matches!(self.arguments.trim(), "" | "null") {
            self.parsed = Some(json!({}));
        }
    }

    pub(crate) fn to_call(&self) -> Call {
        let parsed = self.parsed.clone().or_else(|| serde_json::from_str(&self.arguments).ok());
        Call::new(&self.name, parsed.unwrap_or_else(|| self.arguments.as_str().into()))
    }
}

/// Follows brackets across fragments. Parsing after each fragment would take quadratic time.
#[derive(Default)]
struct Nesting {
    depth: i64,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Whether `piece` ends with the brace that closes the outermost object.
    fn closes(&mut self, piece: &str) -> bool {
        for byte in piece.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => self.depth -= 1,
                _ => {}
            }
        }
        self.depth == 0 && !self.in_string && piece.trim_end().ends_with('}')
    }
}
