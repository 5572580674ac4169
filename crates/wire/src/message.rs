//! Decodes logged messages: OpenAI's chat messages and Responses items, Anthropic's content
//! blocks and pi's messages. One log may mix them, so the decoder needs no [`Api`](crate::Api).

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{Invalid, Json};
use crate::{Call, reasoning};

#[derive(Clone, Copy, PartialEq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

pub struct Message<'a> {
    pub role: Role,
    /// Whether this is a Responses item. Several items in a row make one reply.
    pub is_item: bool,
    pub text: Cow<'a, str>,
    pub has_reasoning: bool,
    pub calls: Vec<ToolCall<'a>>,
    pub results: Vec<ToolResult<'a>>,
}

pub struct ToolCall<'a> {
    pub id: Option<&'a str>,
    pub name: &'a str,
    arguments: &'a Json<'a>,
    /// A custom tool takes text, which is not to be parsed even if it looks like JSON.
    is_freeform: bool,
}

pub struct ToolResult<'a> {
    pub id: Option<&'a str>,
    pub text: Cow<'a, str>,
    pub is_error: bool,
}

/// Returns the role of a message or an item, or `None` if its kind is unknown. A role's case does
/// not matter.
pub fn role(message: &Json) -> Option<Role> {
    const ROLES: [(&str, Role); 7] = [
        ("assistant", Role::Assistant),
        ("user", Role::User),
        ("tool", Role::Tool),
        ("system", Role::System),
        ("developer", Role::System),
        ("function", Role::Tool),
        ("toolResult", Role::Tool),
    ];
    match (message["type"].text(), message["role"].text()) {
        ("reasoning" | "function_call" | "custom_tool_call" | "local_shell_call", _) => {
            Some(Role::Assistant)
        }
        ("tool_search_call", _) if message["execution"].text() != "server" => Some(Role::Assistant),
        ("tool_search_output", _) if message["execution"].text() != "server" => Some(Role::Tool),
        ("function_call_output" | "custom_tool_call_output" | "local_shell_call_output", _) => {
            Some(Role::Tool)
        }
        (_, role) => {
            ROLES.iter().find(|(name, _)| name.eq_ignore_ascii_case(role)).map(|(_, role)| *role)
        }
    }
}

impl<'a> Message<'a> {
    pub fn new(role: Role, text: &'a str) -> Self {
        let (calls, results) = Default::default();
        Self { role, is_item: false, text: text.into(), has_reasoning: false, calls, results }
    }

    /// Decodes a message, or returns `None` if its kind is unknown.
    pub fn read(message: &'a Json<'a>) -> Result<Option<Self>, Invalid> {
        role(message).map(|role| Self::with_role(message, role)).transpose()
    }

    pub fn with_role(message: &'a Json<'a>, role: Role) -> Result<Self, Invalid> {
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
                return Err(Invalid::new("content", "expected text or a list of content parts"));
            }
            _ => read.add_parts(message)?,
        }
        // A live run must send `reasoning_content` back beside calls even if it is empty.
        let is_sent_back =
            !read.calls.is_empty() && message["reasoning_content"].as_str().is_some();
        read.has_reasoning = role == Role::Assistant && (is_sent_back || reasoning::is_in(message));
        Ok(read)
    }

    fn add_parts(&mut self, message: &'a Json<'a>) -> Result<(), Invalid> {
        let content = &message["content"];
        self.text = text_of(content);
        if content.is_list() {
            content.each("content", |part| {
                match part["type"].text() {
                    "tool_use" | "toolCall" => self.calls.push(ToolCall::read(part)?),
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
            self.calls.push(call.map_err(|error| error.within("function_call"))?);
        }
        Ok(())
    }
}

impl<'a> ToolCall<'a> {
    pub fn read(call: &'a Json<'a>) -> Result<Self, Invalid> {
        let body = call["function"].or(&call["custom"]).or(call);
        let (name, arguments) = match call["type"].text() {
            "local_shell_call" => (Some("local_shell"), &call["action"]),
            "tool_search_call" => (Some("tool_search"), &call["arguments"]),
            _ => (body["name"].as_str(), body["arguments"].or(&body["input"])),
        };
        Ok(Self {
            id: id(call["call_id"].or(&call["id"])),
            name: name.ok_or_else(nameless)?,
            arguments,
            is_freeform: call["type"].text().starts_with("custom"),
        })
    }

    /// Returns the call in its canonical form.
    pub fn to_call(&self) -> Call {
        match self.arguments {
            Json::Text(text) if self.is_freeform => Call::new(self.name, json!({ "input": text })),
            arguments => canonical(self.name, arguments),
        }
    }
}

/// Makes a call from a logged name and arguments, which may be absent or given as JSON text.
pub fn call(name: &Json, arguments: &Json) -> Result<Call, Invalid> {
    Ok(canonical(name.as_str().ok_or_else(nameless)?, arguments))
}

fn canonical(name: &str, arguments: &Json) -> Call {
    match arguments {
        Json::Text(text) => Call::parse(name, text),
        Json::Null => Call::new(name, json!({})),
        arguments => Call::new(name, arguments.to_value()),
    }
}

fn nameless() -> Invalid {
    Invalid::new("", "a tool call without a name")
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
            id: id(ids.or(&result["toolCallId"])),
            text: if is_content { text_of(output) } else { output.to_value().to_string().into() },
            is_error: result["is_error"].or(&result["isError"]).is_true(),
        }
    }
}

/// Returns an id, unless it is absent or empty.
pub fn id<'a>(id: &'a Json) -> Option<&'a str> {
    id.as_str().filter(|id| !id.is_empty())
}

/// Returns the text of content that is a string, a part or a list of parts. Each part starts a
/// line.
pub fn text_of<'a>(content: &'a Json) -> Cow<'a, str> {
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

/// Reads the usage of any API. The prompt's tokens include the cached ones, which Anthropic counts
/// apart.
pub fn usage(usage: &Json) -> Usage {
    let count = |name: &str| usage[name].as_integer::<u64>();
    let cached = ["cache_read_input_tokens", "cache_creation_input_tokens"].map(count);
    let with_cached = |input| cached.into_iter().flatten().fold(input, u64::saturating_add);
    Usage {
        prompt_tokens: count("prompt_tokens").or_else(|| count("input_tokens").map(with_cached)),
        completion_tokens: count("completion_tokens").or_else(|| count("output_tokens")),
        reasoning_tokens: reasoning::tokens(usage),
    }
}

/// The text of content that is a string, null or a list of parts. Parts are joined without a
/// separator.
#[derive(Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Text(pub String);

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(content: Value) -> Result<Self, Self::Error> {
        match content {
            Value::Null => Ok(Self::default()),
            Value::String(text) => Ok(Self(text)),
            Value::Array(parts) => {
                let texts = parts.iter().filter(|part| is_text_part(part["type"].as_str()));
                Ok(Self(texts.filter_map(|part| part["text"].as_str()).collect()))
            }
            _ => Err("expected text or a list of content parts"),
        }
    }
}

/// Returns whether a content part of this type is prose. A reasoning part has a `text` field too.
fn is_text_part(kind: Option<&str>) -> bool {
    matches!(kind, None | Some("text" | "input_text" | "output_text"))
}

/// The token counts of one request, as far as a log states them.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_tokens: Option<u64>,
    #[serde(skip)]
    pub reasoning_tokens: Option<u64>,
}
