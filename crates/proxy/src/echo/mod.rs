//! How a client sends a turn and its results back, learned from the last time that it did.

mod markers;
mod spelling;

use runahead_engine::Reply;
use runahead_models::{Answer, Api};
use runahead_trajectory::{Action, Turn};
use serde_json::{Value, json};

use crate::ids::positional;
use crate::json::{Raw, spliced};
use crate::messages::{self, Place, blocks, list, place};
use crate::request::Request;
use markers::{MARKER, Markers};
use spelling::Spelling;

/// Examples that are longer than this hold more than a shape.
const LONGEST_EXAMPLES: usize = 4096;

#[derive(Clone)]
pub(crate) struct Echo {
    api: Api,
    examples: Examples,
    /// What stands for no prose: null, an empty text, or no field.
    no_text: Option<Value>,
    /// Whether these return to the context, as far as is known.
    keeps_prose: bool,
    keeps_reasoning: bool,
    /// The last answer came back with reasoning, which no draft can foresee.
    pub(crate) needs_reasoning: bool,
    spelling: Spelling,
    markers: Markers,
}

/// One of each as the client wrote it, with what varies blanked.
#[derive(Clone)]
struct Examples {
    answer: Value,
    text: Value,
    call: Value,
    result: Value,
}

impl Echo {
    /// As the official clients send back what the official servers said.
    pub(crate) fn new(&Request { api, ref url, .. }: &Request) -> Self {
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

    /// `before` is the request that this one continues, with the answer that it got.
    pub(crate) fn learn(&mut self, request: &Request, before: Option<(&Request, &Answer)>) {
        let Some(last) = request.last_answer() else { return };
        let newest = Vec::from_iter(request.messages_from(last));
        let message = &newest[0];
        let result = newest.iter().flat_map(messages::results).last();
        let (Some(call), Some((_, result))) = (messages::calls(message).last(), result) else {
            return;
        };
        let has_text = !messages::text(&message["content"]).is_empty();
        if let Some((before, answer)) = before {
            self.markers.learn(before, request);
            if !answer.text.is_empty() {
                self.keeps_prose = has_text;
            }
            if answer.reasoning.is_some() {
                self.keeps_reasoning = messages::has_reasoning(message);
            }
            self.needs_reasoning = answer.reasoning.is_some() && self.keeps_reasoning;
        }
        self.spelling.learn(request, request.message(last));
        let examples = Examples {
            answer: blanked(message),
            text: blanked(blocks(message, "text").next().unwrap_or(&self.examples.text)),
            call: blanked(call),
            result: blanked(result),
        };
        let Examples { answer, text, call, result } = &examples;
        let is_usual = call.is_object() && call.get("function").is_none_or(Value::is_object);
        if is_usual && json!([answer, text, call, result]).to_string().len() <= LONGEST_EXAMPLES {
            self.examples = examples;
            if !has_text && self.api == Api::Chat {
                self.no_text = message.get("content").cloned();
            }
        }
    }

    /// The part of an answer that returns to the context.
    pub(crate) fn reply(&self, answer: &Answer) -> Reply {
        let keeps_prose = self.keeps_prose || answer.calls.is_empty();
        Reply {
            text: if keeps_prose { answer.text.clone() } else { String::new() },
            reasoning: answer.reasoning.clone().filter(|_| self.keeps_reasoning).map(Into::into),
            calls: answer.calls.clone(),
        }
    }

    /// The request that the client would send after these turns. The rest of the body keeps its
    /// bytes, since the order of a schema's keys reaches the model.
    pub(crate) fn continued(&self, base: &Request, ahead: &[&Turn]) -> Option<Request> {
        let tools = Raw(&base.body[base.tools.clone()]);
        let (mut at, mut more) = (base.place, String::new());
        for (age, turn) in (0..ahead.len()).rev().zip(ahead) {
            let messages = self.messages(at, turn, tools)?;
            at = place(messages.iter().rev().cloned());
            for mut message in messages {
                self.markers.age(&mut message, age);
                more.extend([",", &self.spelling.message(&message, tools)]);
            }
        }
        let unmarked = self.markers.left_behind(base, ahead.len());
        let edit = |(index, message): (usize, Value)| {
            (base.messages[index].clone(), self.spelling.message(&message, tools))
        };
        let end = base.messages.last()?.end;
        let edits = unmarked.into_iter().map(edit).chain([(end..end, more)]).collect();
        Request::parse(base.api, &base.url, &base.headers, spliced(&base.body, edits).as_bytes())
    }

    /// `None` for reasoning that only the client can word.
    fn messages(&self, at: Place, turn: &Turn, tools: Raw<'_>) -> Option<Vec<Value>> {
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for (position, action) in turn.actions.iter().enumerate() {
            let (mut call, mut result) = self.action(at, position, action, tools);
            if position + 1 < turn.actions.len() {
                self.markers.remove(&mut call);
                self.markers.remove(&mut result);
            }
            calls.push(call);
            results.push(result);
        }
        let reasoning = turn.reasoning.iter().flat_map(|it| it.as_object()?.values().next()).next();
        let mut answer = self.examples.answer.clone();
        let mut text = self.examples.text.clone();
        text["text"] = turn.text.as_str().into();
        if self.api == Api::Messages {
            let thoughts = reasoning.into_iter().flat_map(list).map(|it| it["item"].clone());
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
        fields.extend(content.map(|it| ("content".into(), it)));
        fields.insert("tool_calls".into(), calls.into());
        Some([answer].into_iter().chain(results).collect())
    }

    fn action(
        &self,
        at: Place,
        position: usize,
        action: &Action,
        tools: Raw<'_>,
    ) -> (Value, Value) {
        let (mut call, mut result) = (self.examples.call.clone(), self.examples.result.clone());
        let (id, name) = (json!(positional(self.api, at, position)), json!(action.call.name()));
        let content = json!(action.result.as_ref().map_or("", |it| &*it.content));
        match result["content"].get_mut(0) {
            Some(part) => part["text"] = content,
            None => result["content"] = content,
        }
        overwrite(&mut result, "name", name.clone());
        overwrite(&mut call, "index", position.into());
        call["id"] = id.clone();
        if self.api == Api::Messages {
            (call["name"], call["input"]) = (name, action.call.arguments().clone());
            result["tool_use_id"] = id;
        } else {
            let function = &mut call["function"];
            function["name"] = name;
            function["arguments"] = self.spelling.arguments(&action.call, tools).into();
            overwrite(function, "parsed_arguments", action.call.arguments().clone());
            result["tool_call_id"] = id;
        }
        (call, result)
    }
}

/// Only a field that the client fills in.
fn overwrite(object: &mut Value, name: &str, value: Value) {
    if let Some(field) = object.get_mut(name).filter(|it| !it.is_null()) {
        *field = value;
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
                parts.iter().rfind(|it| it["type"] == "text").map(blanked).into_iter().collect()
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
