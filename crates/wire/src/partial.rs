//! Holds an answer while a dialect's parser assembles it from the fragments of a stream.

use serde_json::{Value, json};

use crate::prompt::is_blank;
use crate::{Call, Failure, Progress, Stop, Usage};

type Listener<'a> = Box<dyn FnMut(Progress<'_>) + Send + 'a>;

/// What a part of a stream shows about the model's progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// Only pings or unknown events have arrived. They do not show that the model is working.
    Idle,
    Content,
    End,
}

/// Parses the answers of one API. Events stay untyped, since servers omit and retype fields freely.
pub(crate) trait Parse: Send {
    fn event(&mut self, event: &Value, answer: &mut PartialAnswer<'_>)
    -> Result<Activity, Failure>;

    /// Reads an answer that was not streamed.
    fn whole(&mut self, body: &Value, answer: &mut PartialAnswer<'_>) -> Result<(), Failure>;

    /// Returns the reasoning that must go back with the turn, given the items that were saved.
    fn reasoning(&self, items: Vec<Value>) -> Option<Value> {
        (!items.is_empty()).then(|| items.into())
    }
}

/// The part of an answer that all APIs have in common, as far as it has arrived.
#[derive(Default)]
pub(crate) struct PartialAnswer<'a> {
    pub(crate) listener: Option<Listener<'a>>,
    pub(crate) text: String,
    /// The reasoning items in their order of arrival, each with its position in the turn.
    pub(crate) reasoning: Vec<Value>,
    /// How many calls the listener has been told of.
    reported: usize,
    pub(crate) calls: Vec<PartialCall>,
    pub(crate) refused: bool,
    /// A parser sets this only once the stream may end. Without it there is no answer.
    pub(crate) stop: Option<Stop>,
    pub(crate) usage: Option<Usage>,
    pub(crate) least_token_chance: Option<f64>,
}

impl PartialAnswer<'_> {
    pub(crate) fn add_text(&mut self, piece: &str) {
        self.text.push_str(piece);
        self.report_text(piece);
    }

    pub(crate) fn add_refusal(&mut self, piece: &str) {
        self.refused |= !piece.is_empty();
        self.add_text(piece);
    }

    pub(crate) fn report_text(&mut self, piece: &str) {
        if let Some(listener) = self.listener.as_mut().filter(|_| !piece.is_empty()) {
            listener(Progress::Text(piece));
        }
    }

    pub(crate) fn call(&mut self, index: u64) -> Option<&mut PartialCall> {
        self.calls.iter_mut().rfind(|call| call.index == Some(index))
    }

    /// Returns how many parts the turn has so far, if it is sent back as one text followed by its
    /// calls.
    pub(crate) fn parts(&self) -> usize {
        usize::from(!is_blank(&self.text)) + self.calls.len()
    }

    /// Tells the listener of the complete calls. It stops at the first unfinished call, since later
    /// ones may depend on that call's effects.
    pub(crate) fn report_calls(&mut self) {
        let Some(listener) = &mut self.listener else { return };
        let ready =
            self.calls.iter().take_while(|call| call.is_complete() && !call.name.is_empty());
        let count = ready.clone().count();
        if std::mem::replace(&mut self.reported, count) != count {
            listener(Progress::Calls(&Vec::from_iter(ready.map(PartialCall::to_call))));
        }
    }

    /// Saves a reasoning item with its position, because providers check that it comes back there.
    pub(crate) fn save_reasoning(&mut self, item: Value) {
        self.reasoning.push(json!({ "place": self.parts(), "item": item }));
    }
}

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

    /// Replaces the fragments with the server's final version of the arguments, if it sent one.
    pub(crate) fn replace_arguments(&mut self, arguments: &Value) {
        if !arguments.is_null() && arguments != "" {
            *self = Self::new(self.index, &self.name);
            self.extend(arguments);
        }
        self.close();
    }

    /// Notes that no more fragments will come, so empty arguments mean that there are none.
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
    /// Returns whether `piece` ends with the brace that closes the outermost object.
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
