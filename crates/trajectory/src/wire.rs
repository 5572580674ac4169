//! A message as the model APIs carry it: OpenAI's chat messages and Responses items, and
//! Anthropic's content blocks. One log may mix them.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::error::Cause;
use crate::json::Json;
use crate::message::{Usage, is_text_part};
use crate::{Call, reasoning};

#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) enum Role {
    System,
    User,
    Assistant,
    Tool,
}

pub(crate) struct Message<'a> {
    pub role: Role,
    /// A Responses item, of which several in a row make one reply.
    pub is_item: bool,
    pub text: Cow<'a, str>,
    pub has_reasoning: bool,
    pub calls: Vec<ToolCall<'a>>,
    pub results: Vec<ToolResult<'a>>,
}

pub(crate) struct ToolCall<'a> {
    pub id: Option<&'a str>,
    pub name: &'a str,
    arguments: &'a Json<'a>,
    /// A custom tool takes text, which is not to be parsed even if it looks like JSON.
    is_freeform: bool,
}

pub(crate) struct ToolResult<'a> {
    pub id: Option<&'a str>,
    pub text: Cow<'a, str>,
    pub is_error: bool,
}

/// The role of a message or an item; none for one of an unknown kind.
pub(crate) fn role(message: &Json) -> Option<Role> {
    match (message["type"].text(), message["role"].text()) {
        ("reasoning" | "function_call" | "custom_tool_call" | "local_shell_call", _) => {
            Some(Role::Assistant)
        }
        ("tool_search_call", _) if message["execution"].text() != "server" => Some(Role::Assistant),
        ("tool_search_output", _) if message["execution"].text() != "server" => Some(Role::Tool),
        ("function_call_output" | "custom_tool_call_output" | "local_shell_call_output", _) => {
            Some(Role::Tool)
        }
        (_, "system" | "developer") => Some(Role::System),
        (_, "user") => Some(Role::User),
        (_, "assistant") => Some(Role::Assistant),
        (_, "tool" | "function") => Some(Role::Tool),
        _ => None,
    }
}

impl<'a> Message<'a> {
    pub(crate) fn new(role: Role, text: &'a str) -> Self {
        let (calls, results) = Default::default();
        Self { role, is_item: false, text: text.into(), has_reasoning: false, calls, results }
    }

    /// None for a message of an unknown kind.
    pub(crate) fn read(message: &'a Json<'a>) -> Result<Option<Self>, Cause> {
        role(message).map(|role| Self::with_role(message, role)).transpose()
    }

    pub(crate) fn with_role(message: &'a Json<'a>, role: Role) -> Result<Self, Cause> {
        let content = &message["content"];
        let is_item = !message.has("role")
            || content.items().iter().any(|part| part["type"].text() == "output_text");
        let mut read = Self { is_item, ..Self::new(role, "") };
        match (role, message["type"].text()) {
            (Role::Assistant, "reasoning") => {}
            (Role::Assistant, kind) if kind.ends_with("_call") => {
                read.calls.push(ToolCall::read(message)?);
            }
            (Role::Tool, _) => read.results.push(ToolResult::read(message)),
            _ if matches!(content, Json::Number(_) | Json::Bool(_)) => {
                return Err(Cause::invalid("content", "expected text or a list of content parts"));
            }
            _ => read.add_parts(message)?,
        }
        // A live run must send `reasoning_content` back beside calls even if it is empty.
        let is_sent_back =
            !read.calls.is_empty() && message["reasoning_content"].as_str().is_some();
        read.has_reasoning = role == Role::Assistant && (is_sent_back || reasoning::is_in(message));
        Ok(read)
    }

    fn add_parts(&mut self, message: &'a Json<'a>) -> Result<(), Cause> {
        let content = &message["content"];
        self.text = text_of(content);
        if content.is_list() {
            content.each("content", |part| {
                match part["type"].text() {
                    "tool_use" => self.calls.push(ToolCall::read(part)?),
                    "tool_result" => self.results.push(ToolResult::read(part)),
                    _ => {}
                }
                Ok(())
            })?;
        }
        // A proxy between the two APIs may give the same calls in both ways.
        if self.calls.is_empty() {
            let mut add = |call| ToolCall::read(call).map(|call| self.calls.push(call));
            message["tool_calls"].each("tool_calls", &mut add)?;
        }
        if self.calls.is_empty() && message["function_call"].is_object() {
            let call = ToolCall::read(&message["function_call"]);
            self.calls.push(call.map_err(|cause| cause.within("function_call"))?);
        }
        Ok(())
    }
}

impl<'a> ToolCall<'a> {
    pub(crate) fn read(call: &'a Json<'a>) -> Result<Self, Cause> {
        let body = call["function"].or(&call["custom"]).or(call);
        let (name, arguments) = match call["type"].text() {
            "local_shell_call" => (Some("local_shell"), &call["action"]),
            "tool_search_call" => (Some("tool_search"), &call["arguments"]),
            _ => (body["name"].as_str(), body["arguments"].or(&body["input"])),
        };
        Ok(Self {
            id: id(call["call_id"].or(&call["id"])),
            name: name.ok_or_else(|| Cause::invalid("", "a tool call without a name"))?,
            arguments,
            is_freeform: call["type"].text().starts_with("custom"),
        })
    }

    /// Arguments that a model left unfinished stay the text that it wrote.
    pub(crate) fn to_call(&self) -> Call {
        let arguments = match self.arguments {
            Json::Text(text) if self.is_freeform => json!({ "input": text }),
            Json::Text(text) if text.trim().is_empty() => json!({}),
            Json::Text(text) => serde_json::from_str(text).unwrap_or_else(|_| Value::from(&**text)),
            Json::Null => json!({}),
            arguments => arguments.to_value(),
        };
        Call::new(self.name, arguments)
    }
}

impl<'a> ToolResult<'a> {
    fn read(result: &'a Json<'a>) -> Self {
        let output = result["content"].or(&result["output"]).or(&result["tools"]);
        let is_part = |part: &Json| part.has("type") || part.has("text");
        let is_content = match output {
            Json::List(parts) => !result.has("tools") && parts.iter().all(is_part),
            Json::Object(_) => output.has("type") && output.has("text"),
            other => other.is_null() || other.as_str().is_some(),
        };
        let ids = result["tool_use_id"].or(&result["tool_call_id"]).or(&result["call_id"]);
        Self {
            id: id(ids),
            text: if is_content { text_of(output) } else { output.to_value().to_string().into() },
            is_error: result["is_error"].is_true(),
        }
    }
}

pub(crate) fn id<'a>(id: &'a Json) -> Option<&'a str> {
    id.as_str().filter(|id| !id.is_empty())
}

/// The text of content that is a string, a part or a list of parts. Each part starts a line.
pub(crate) fn text_of<'a>(content: &'a Json) -> Cow<'a, str> {
    let parts = if content.is_list() { content.items() } else { std::slice::from_ref(content) };
    let texts = parts.iter().filter(|part| is_text_part(part["type"].as_str()));
    let mut whole = Cow::Borrowed("");
    for text in texts.map(|part| part["text"].or(part).text()).filter(|text| !text.is_empty()) {
        if whole.is_empty() {
            whole = Cow::Borrowed(text);
        } else {
            let separator = if whole.ends_with('\n') { "" } else { "\n" };
            whole.to_mut().extend([separator, text]);
        }
    }
    whole
}

/// The prompt's tokens include the cached ones, which Anthropic counts apart.
pub(crate) fn usage(usage: &Json) -> Usage {
    let count = |name: &str| usage[name].as_integer::<u64>();
    let cached = ["cache_read_input_tokens", "cache_creation_input_tokens"].map(count);
    let with_cached = |input| cached.into_iter().flatten().fold(input, u64::saturating_add);
    Usage {
        prompt_tokens: count("prompt_tokens").or_else(|| count("input_tokens").map(with_cached)),
        completion_tokens: count("completion_tokens").or_else(|| count("output_tokens")),
        reasoning_tokens: reasoning::tokens(usage),
    }
}
