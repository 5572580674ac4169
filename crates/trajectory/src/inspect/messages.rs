//! Decodes Inspect's messages, in which a long text may be a reference to an attachment.

use std::collections::HashMap;

use runahead_wire::json::{Invalid, Json};
use runahead_wire::message;
use serde_json::Value;

use crate::conversation::{Outcome, TIMED_OUT};
use crate::requests::{Inputs, Quote, Reply, TimedCall};
use crate::{Call, Speaker};

/// A reference to an attachment is one of these and its key. Early versions use the second.
const REFERENCES: [&str; 2] = ["attachment://", "tc://"];

pub(super) struct Decoder<'a> {
    attachments: HashMap<&'a str, &'a str>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(sample: &'a Json) -> Self {
        let attachments = sample["attachments"].fields().iter();
        Self { attachments: attachments.map(|(key, text)| (&**key, text.text())).collect() }
    }

    /// Reads a request's messages, given from the last to the first, back to the model's own.
    pub(super) fn inputs<'m>(
        &self,
        backwards: impl Iterator<Item = &'m Json<'m>>,
    ) -> (Quote, Inputs) {
        let (mut quote, mut inputs) = (Quote::Nothing, Inputs::default());
        for json in backwards {
            let text = self.text(&json["content"]);
            match json["role"].text() {
                "assistant" => {
                    let call = json["tool_calls"].items().first();
                    quote = Quote::of(call.and_then(|call| message::id(&call["id"])), &text);
                    break;
                }
                "tool" => {
                    inputs.results.push((json["tool_call_id"].name(), self.outcome(&text, json)));
                }
                "user" => inputs.prompts.push((Speaker::User, text)),
                "system" => inputs.prompts.push((Speaker::System, text)),
                _ => {}
            }
        }
        inputs.results.reverse();
        inputs.prompts.reverse();
        (quote, inputs)
    }

    pub(super) fn reply(&self, json: &Json) -> Result<Reply, Invalid> {
        let mut calls = Vec::new();
        json["tool_calls"]
            .each("tool_calls", |call| self.call(call).map(|call| calls.push(call)))?;
        let is_reasoning = |part: &Json| part["type"].text() == "reasoning";
        Ok(Reply {
            text: self.text(&json["content"]),
            has_reasoning: json["content"].items().iter().any(is_reasoning),
            calls,
            ..Reply::default()
        })
    }

    /// Reads a call in a message, or in the event of the tool that ran it.
    pub(super) fn call(&self, json: &Json) -> Result<TimedCall, Invalid> {
        let mut call = message::call(&json["function"], &json["arguments"])?;
        if REFERENCES.iter().any(|start| call.arguments_text().contains(start)) {
            let mut arguments = call.arguments().clone();
            self.resolve_all(&mut arguments);
            call = Call::new(call.name(), arguments);
        }
        Ok(TimedCall::new(message::id(&json["id"]), call))
    }

    /// Reads the result in a tool's message or event. The model is sent an error in its place.
    pub(super) fn outcome(&self, text: &str, json: &Json) -> Outcome {
        let error = &json["error"];
        let message = self.resolve(error["message"].or(error).text());
        match error["type"].text() {
            _ if error.is_null() => Outcome::new(text, None),
            "timeout" => Outcome::new(message, Some(TIMED_OUT)),
            "approval" => Outcome::declined(message),
            _ => Outcome::new(message, Some(1)),
        }
    }

    pub(super) fn text(&self, content: &Json) -> String {
        match content {
            Json::Text(text) => self.resolve(text).to_owned(),
            Json::Number(_) | Json::Bool(_) => content.to_value().to_string(),
            _ => {
                let parts = content.items().iter().chain([content]);
                let texts = parts.filter(|part| part["type"].text() == "text");
                Vec::from_iter(texts.map(|part| self.resolve(part["text"].text()))).join("\n")
            }
        }
    }

    fn resolve<'t>(&'t self, text: &'t str) -> &'t str {
        let key = REFERENCES.iter().find_map(|start| text.strip_prefix(start));
        key.and_then(|key| self.attachments.get(key).copied()).unwrap_or(text)
    }

    fn resolve_all(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.resolve(text).to_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.resolve_all(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.resolve_all(field)),
            _ => {}
        }
    }
}
