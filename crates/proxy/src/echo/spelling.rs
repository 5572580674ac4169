//! How arguments are spelt. In Chat Completions they are a string, so every character counts.

use std::collections::HashMap;

use runahead_trajectory::Call;
use serde_json::{Value, json};

use crate::json::Raw;
use crate::request::Request;

/// Of the sets of keys whose order is remembered, and of the bytes in one.
const MOST_ORDERS: usize = 128;
const LONGEST_ORDER: usize = 256;
const DEEPEST: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Spelling {
    /// By the sorted keys of an object: the order in which they came last.
    orders: HashMap<Vec<String>, Vec<String>>,
    /// Keys that have not come yet are sorted, and not in their schema's order.
    sorts: bool,
    /// After `:` and `,`.
    has_spaces: bool,
    /// Characters beyond ASCII are escaped.
    escapes: Option<bool>,
    /// No arguments are an empty string, and not `{}`.
    omits_braces: bool,
}

impl Spelling {
    /// OpenAI's own servers write no spaces. Most others are written in Python, and do.
    pub(super) fn expected_at(url: &str) -> Self {
        let host = url.split('/').nth(2).unwrap_or_default();
        let is_openai = [".openai.com", ".azure.com"].iter().any(|it| host.ends_with(it));
        Self { has_spaces: !is_openai, ..Self::default() }
    }

    pub(super) fn learn(&mut self, request: &Request, answer: Raw<'_>) {
        let tools = Raw(&request.body[request.tools.clone()]);
        for block in answer.get("content").items() {
            self.learn_order(block.get("name"), block.get("input"), tools);
        }
        for function in answer.get("tool_calls").items().into_iter().map(|it| it.get("function")) {
            let Some(text) = function.get("arguments").string() else { continue };
            self.learn_order(function.get("name"), Raw(&text), tools);
            match Raw(&text).fields().first() {
                Some((_, value)) => {
                    self.has_spaces = text[..value.span_in(&text).start].ends_with(' ')
                }
                None => self.omits_braces = text.is_empty(),
            }
            if !Raw(&text).value().to_string().is_ascii() {
                self.escapes = Some(text.is_ascii());
            }
        }
    }

    fn learn_order(&mut self, name: Raw<'_>, arguments: Raw<'_>, tools: Raw<'_>) {
        let keys = Vec::from_iter(arguments.fields().into_iter().map(|it| it.0));
        if keys.len() > 1 {
            let mut by_schema = properties(tools, &name.string().unwrap_or_default());
            by_schema.retain(|it| keys.contains(it));
            if keys.is_sorted() != (keys == by_schema) {
                self.sorts = keys.is_sorted();
            }
        }
        self.remember(arguments, DEEPEST);
    }

    fn remember(&mut self, value: Raw<'_>, depth: usize) {
        let (keys, fields): (Vec<_>, Vec<_>) = value.fields().into_iter().unzip();
        if keys.len() > 1 && keys.iter().map(String::len).sum::<usize>() <= LONGEST_ORDER {
            if self.orders.len() == MOST_ORDERS {
                self.orders.clear();
            }
            let mut sorted = keys.clone();
            sorted.sort();
            self.orders.insert(sorted, keys);
        }
        for inner in fields.into_iter().chain(value.items()).filter(|_| depth > 0) {
            self.remember(inner, depth - 1);
        }
    }

    pub(super) fn arguments(&self, call: &Call, tools: Raw<'_>) -> String {
        if self.omits_braces && call.arguments_text() == "{}" {
            return String::new();
        }
        let text = self.write(call.arguments(), Some(call.name()), tools);
        // Spaces are a sign of Python's `json.dumps`, which escapes too.
        if !self.escapes.unwrap_or(self.has_spaces) {
            return text;
        }
        let escaped = |unit: u16| match u8::try_from(unit).ok().filter(u8::is_ascii) {
            Some(byte) => char::from(byte).to_string(),
            None => format!("\\u{unit:04x}"),
        };
        text.encode_utf16().map(escaped).collect()
    }

    /// The order of a call's `input` is no part of its JSON, but the model sees it.
    pub(super) fn message(&self, message: &Value, tools: Raw<'_>) -> String {
        self.write(message, None, tools)
    }

    /// `tool` is the one whose arguments the value is.
    fn write(&self, value: &Value, tool: Option<&str>, tools: Raw<'_>) -> String {
        let (colon, comma) = if self.has_spaces { (": ", ", ") } else { (":", ",") };
        match value {
            Value::Array(items) => {
                format!(
                    "[{}]",
                    Vec::from_iter(items.iter().map(|it| self.write(it, None, tools))).join(comma)
                )
            }
            Value::Object(fields) => {
                let mut keys = Vec::from_iter(fields.keys().cloned());
                keys.sort();
                if let Some(order) = self.orders.get(&keys) {
                    keys.clone_from(order);
                } else if let Some(tool) = tool.filter(|_| keys.len() > 1 && !self.sorts) {
                    let order = properties(tools, tool);
                    keys.sort_by_key(|key| {
                        order.iter().position(|it| it == key).unwrap_or(usize::MAX)
                    });
                }
                let field = |key: &String| {
                    let tool = value["name"].as_str().filter(|_| key == "input");
                    format!("{}{colon}{}", json!(key), self.write(&fields[key], tool, tools))
                };
                format!("{{{}}}", Vec::from_iter(keys.iter().map(field)).join(comma))
            }
            other => other.to_string(),
        }
    }
}

/// The names of a tool's arguments, in the order of its schema.
fn properties(tools: Raw<'_>, name: &str) -> Vec<String> {
    let schemas = tools.items().into_iter().filter(|it| it.0.contains(name)).flat_map(|tool| {
        let function = tool.get("function");
        [
            (tool.get("name"), tool.get("input_schema")),
            (function.get("name"), function.get("parameters")),
        ]
    });
    let own = schemas.filter(|it| it.0.string().as_deref() == Some(name));
    own.flat_map(|it| it.1.get("properties").fields()).map(|it| it.0).collect()
}
