//! Reads the messages of a live request. Each item of a Responses request counts as a message.
//! Unlike the decoder for logs in [`message`](crate::message), this rejects nothing and adds no
//! line breaks to a text, because call ids are derived from what it reads.

use blake3::{Hash, Hasher};
use serde_json::{Value, json};

use crate::Call;
use crate::dialect::responses::is_call;
use crate::value::{self, has_content, list};

/// Identifies how far a conversation has got. It is a digest of the latest calls, their ids, and
/// everything said since. It does not change with a client's formatting, or with its edits of older
/// messages.
pub type PrefixDigest = Hash;

pub(crate) fn prefix_digest(newest_first: impl Iterator<Item = Value>) -> PrefixDigest {
    let mut hasher = Hasher::new();
    for message in newest_first {
        let mut add = |part: &str| _ = hasher.update(part.as_bytes()).update(b"\0");
        add(&text(&message["content"]));
        results(&message).for_each(|(_, result)| add(&output(result)));
        for entry in calls(&message) {
            add(value::text(call_id(entry)));
            add(&call(entry).to_string());
        }
        if calls(&message).next().is_some() {
            break;
        }
    }
    hasher.finalize()
}

/// Returns whether the model wrote a message that has this role and this type.
pub fn is_answer(role: &Value, kind: &Value) -> bool {
    role == "assistant" || kind == "reasoning" || value::text(kind).ends_with("_call")
}

/// Returns whether an assistant's message carries reasoning back to the provider.
pub fn has_reasoning(message: &Value) -> bool {
    ["thinking", "redacted_thinking"].iter().any(|kind| blocks(message, kind).next().is_some())
        || ["reasoning_content", "reasoning_details"].iter().any(|&key| !message[key].is_null())
        || has_content(&message["reasoning"])
        || message["type"] == "reasoning"
        || calls(message).any(|call| !call["extra_content"].is_null())
}

pub(crate) fn blocks<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    list(&message["content"]).iter().filter(move |block| block["type"] == kind)
}

/// Returns the entries of a message that are tool calls.
pub fn calls(message: &Value) -> impl Iterator<Item = &Value> {
    let item = is_call(message).then_some(message);
    list(&message["tool_calls"]).iter().chain(blocks(message, "tool_use")).chain(item)
}

/// Returns the id by which a result names one of the entries that [`calls`] returns.
pub fn call_id(entry: &Value) -> &Value {
    entry.get("call_id").filter(|_| is_call(entry)).unwrap_or(&entry["id"])
}

/// Returns each tool result in a message, after the id of its call.
pub fn results(message: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let whole = match value::text(&message["type"]) {
        "function_call_output" | "custom_tool_call_output" => Some((&message["call_id"], message)),
        _ => (message["role"] == "tool").then(|| (&message["tool_call_id"], message)),
    };
    blocks(message, "tool_result").map(|block| (&block["tool_use_id"], block)).chain(whole)
}

/// Returns the text of one of the results that [`results`] returns.
pub fn output(result: &Value) -> String {
    text(result.get("content").unwrap_or(&result["output"]))
}

/// Returns the text of content that is a string or a list of parts.
pub fn text(content: &Value) -> String {
    let parts = list(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect()
}

/// Decodes one of the entries that [`calls`] returns.
pub fn call(entry: &Value) -> Call {
    let function = entry.get("function").unwrap_or(entry);
    let (name, input) = (value::text(&function["name"]), entry["input"].clone());
    match function["arguments"].as_str() {
        Some(arguments) => Call::parse(name, arguments),
        None if is_call(entry) => Call::new(name, json!({ "input": input })),
        None => Call::new(name, input),
    }
}
