//! Appends turns to a Chat Completions or Messages request exactly as its client would. The format
//! is learned from the last turn that the client sent back.

mod markers;
mod spelling;

use serde_json::{Value, json};

use crate::history::{self, PrefixDigest, blocks, prefix_digest};
use crate::ids::positional_id;
use crate::raw::{Raw, spliced};
use crate::value::{list, overwrite};
use crate::{Answer, Api, Call, RequestBody};
use markers::{MARKER, Marked, Markers};
use spelling::Spelling;

/// Examples longer than this are not kept, because they hold more than a message's shape.
const MAX_EXAMPLE_BYTES: usize = 4096;

/// An assistant's turn to append to a request.
pub struct AppendedTurn<'a> {
    pub text: &'a str,
    /// The reasoning as [`Answer::reasoning`] holds it.
    pub reasoning: Option<&'a Value>,
    /// Each call, with the text of its result.
    pub actions: Vec<(&'a Call, &'a str)>,
}

/// The way in which one client writes a turn and its results into its next request.
#[derive(Clone)]
pub struct MessageFormat {
    api: Api,
    examples: Examples,
    /// The `content` that the client sends for a turn without prose: null, an empty text, or no
    /// field.
    no_text: Option<Value>,
    /// Whether the client sends an answer's prose and its reasoning back, as far as is known.
    keeps_prose: bool,
    keeps_reasoning: bool,
    /// Whether the client sent the last answer back with reasoning, which no draft can foresee.
    pub needs_reasoning: bool,
    spelling: Spelling,
    markers: Markers,
}

/// One example of each part of a turn as the client wrote it, with the content blanked.
#[derive(Clone)]
struct Examples {
    answer: Value,
    text: Value,
    call: Value,
    result: Value,
}

impl MessageFormat {
    /// Starts with the format in which the official clients send back the official servers'
    /// answers.
    pub fn new(api: Api, url: &str) -> Self {
        let (call, result) = match api {
            Api::Messages => (json!({ "type": "tool_use" }), json!({ "type": "tool_result" })),
            _ => (json!({ "type": "function" }), json!({ "role": "tool" })),
        };
        let (answer, text) = (json!({ "role": "assistant" }), json!({ "type": "text" }));
        Self {
            api,
            examples: Examples { answer, text, call, result },
            no_text: Some(Value::Null),
            keeps_prose: true,
            keeps_reasoning: true,
            needs_reasoning: false,
            spelling: Spelling::expected_at(url),
            markers: Markers::default(),
        }
    }

    /// Learns from the last turn in `request`. `before` is the request that it continues, with the
    /// answer to that one.
    pub fn learn(&mut self, request: &RequestBody, before: Option<(&RequestBody, &Answer)>) {
        let Some(last) = request.answers().next_back() else { return };
        let newest = Vec::from_iter(request.messages_from(last));
        let message = &newest[0];
        let result = newest.iter().flat_map(history::results).last();
        let (Some(call), Some((_, result))) = (history::calls(message).last(), result) else {
            return;
        };
        let has_text = !history::text(&message["content"]).is_empty();
        if let Some((before, answer)) = before {
            self.markers.learn(before, request);
            if !answer.text.is_empty() {
                self.keeps_prose = has_text;
            }
            if answer.reasoning.is_some() {
                self.keeps_reasoning = history::has_reasoning(message);
            }
            self.needs_reasoning = answer.reasoning.is_some() && self.keeps_reasoning;
        }
        self.spelling.learn(request.message(last), request.tools());
        let examples = Examples {
            answer: blanked(message),
            text: blanked(blocks(message, "text").next().unwrap_or(&self.examples.text)),
            call: blanked(call),
            result: blanked(result),
        };
        let Examples { answer, text, call, result } = &examples;
        let is_usual = call.is_object() && call.get("function").is_none_or(Value::is_object);
        if is_usual && json!([answer, text, call, result]).to_string().len() <= MAX_EXAMPLE_BYTES {
            self.examples = examples;
            if !has_text && self.api == Api::Chat {
                self.no_text = message.get("content").cloned();
            }
        }
    }

    /// Returns the prose of an answer as it returns to the context.
    pub fn prose<'a>(&self, answer: &'a Answer) -> &'a str {
        if self.keeps_prose || answer.calls.is_empty() { &answer.text } else { "" }
    }

    /// Returns the reasoning of an answer, if it returns to the context.
    pub fn reasoning<'a>(&self, answer: &'a Answer) -> Option<&'a Value> {
        answer.reasoning.as_ref().filter(|_| self.keeps_reasoning)
    }

    /// Returns the body that the client would send after these turns, or `None` if they hold
    /// reasoning that only the client can write. The rest of the body keeps its bytes, since the
    /// order of a schema's keys reaches the model.
    pub fn append(&self, base: &RequestBody, turns: &[AppendedTurn<'_>]) -> Option<String> {
        let (tools, mut prefix, mut more) = (base.tools(), base.prefix, String::new());
        for (age, turn) in (0..turns.len()).rev().zip(turns) {
            let messages = self.messages(prefix, turn, tools)?;
            prefix = prefix_digest(messages.iter().rev().cloned());
            for mut message in messages {
                self.markers.age(&mut message, age);
                more.extend([",", &self.spelling.message(&message, tools)]);
            }
        }
        let unmarked = self.markers.expired(base, turns.len());
        let edit = |Marked { index, message, .. }| {
            (base.messages[index].clone(), self.spelling.message(&message, tools))
        };
        let end = base.messages.last()?.end;
        let edits = unmarked.into_iter().map(edit).chain([(end..end, more)]).collect();
        Some(spliced(&base.text, edits))
    }

    /// Returns the messages for one turn, or `None` if it holds reasoning that only the client can
    /// write.
    fn messages(
        &self,
        prefix: PrefixDigest,
        turn: &AppendedTurn,
        tools: Raw<'_>,
    ) -> Option<Vec<Value>> {
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for (position, &(call, output)) in turn.actions.iter().enumerate() {
            let id = positional_id(self.api, prefix, position);
            let (mut call, mut result) = self.action(&id, call, output, tools);
            overwrite(&mut call, "index", position.into());
            if position + 1 < turn.actions.len() {
                self.markers.remove(&mut call);
                self.markers.remove(&mut result);
            }
            calls.push(call);
            results.push(result);
        }
        let reasoning = turn.reasoning.and_then(|saved| saved.as_object()?.values().next());
        let mut answer = self.examples.answer.clone();
        let mut text = self.examples.text.clone();
        text["text"] = turn.text.into();
        if self.api == Api::Messages {
            let thoughts = reasoning.into_iter().flat_map(list).map(|entry| entry["item"].clone());
            answer["content"] =
                thoughts.chain((!turn.text.is_empty()).then_some(text)).chain(calls).collect();
            return Some(vec![answer, json!({ "role": "user", "content": results })]);
        }
        if let Some(reasoning) = reasoning {
            answer["reasoning_content"] = reasoning.get("reasoning_content")?.clone();
        }
        let content = match answer["content"].is_array() {
            _ if turn.text.is_empty() => self.no_text.clone(),
            true => Some(json!([text])),
            false => Some(text["text"].take()),
        };
        let fields = answer.as_object_mut()?;
        fields.remove("content");
        fields.extend(content.map(|content| ("content".into(), content)));
        fields.insert("tool_calls".into(), calls.into());
        Some([answer].into_iter().chain(results).collect())
    }

    /// Fills in the examples of a call and of its result.
    fn action(&self, id: &str, call: &Call, output: &str, tools: Raw<'_>) -> (Value, Value) {
        let (mut entry, mut result) = (self.examples.call.clone(), self.examples.result.clone());
        match result["content"].get_mut(0) {
            Some(part) => part["text"] = output.into(),
            None => result["content"] = output.into(),
        }
        overwrite(&mut result, "name", call.name().into());
        entry["id"] = id.into();
        if self.api == Api::Messages {
            (entry["name"], entry["input"]) = (call.name().into(), call.arguments().clone());
            result["tool_use_id"] = id.into();
        } else {
            let function = &mut entry["function"];
            function["name"] = call.name().into();
            function["arguments"] = self.spelling.arguments(call, tools).into();
            overwrite(function, "parsed_arguments", call.arguments().clone());
            result["tool_call_id"] = id.into();
        }
        (entry, result)
    }
}

/// Keeps the shape of a message or of a part of one, and drops what it says.
fn blanked(value: &Value) -> Value {
    let Some(fields) = value.as_object() else { return Value::Null };
    let blank = |(name, field): (&String, &Value)| {
        let field = match (name.as_str(), field) {
            (_, Value::Null) | (MARKER, _) => field.clone(),
            ("reasoning_content" | "reasoning_details" | "extra_content", _) => return None,
            ("content", Value::Array(parts)) => {
                parts.iter().rfind(|part| part["type"] == "text").map(blanked).into_iter().collect()
            }
            ("content" | "text" | "tool_calls" | "input" | "arguments" | "parsed_arguments", _) => {
                "".into()
            }
            ("function", Value::Object(_)) => blanked(field),
            ("is_error", _) => false.into(),
            _ => field.clone(),
        };
        Some((name.clone(), field))
    };
    Value::Object(fields.iter().filter_map(blank).collect())
}
