//! What the messages of either API say.

use blake3::{Hash, Hasher};
use runahead_trajectory::{Action, Call, Observation, Speaker, Turn};
use serde_json::Value;

/// Where a conversation stands: a digest of what has been said since its last calls, with those
/// calls and their ids. It outlasts changes of wording, and a client's edits of older messages.
pub(crate) type Place = Hash;

pub(crate) fn place(newest_first: impl Iterator<Item = Value>) -> Place {
    let mut hasher = Hasher::new();
    for message in newest_first {
        let mut add = |part: &str| _ = hasher.update(part.as_bytes()).update(b"\0");
        add(&text(&message["content"]));
        results(&message).for_each(|(_, result)| add(&text(&result["content"])));
        for entry in calls(&message) {
            add(entry["id"].as_str().unwrap_or_default());
            add(&call(entry).to_string());
        }
        if calls(&message).next().is_some() {
            break;
        }
    }
    hasher.finalize()
}

pub(crate) fn has_reasoning(message: &Value) -> bool {
    ["thinking", "redacted_thinking"].iter().any(|kind| blocks(message, kind).next().is_some())
        || ["reasoning_content", "reasoning_details"].iter().any(|&it| !message[it].is_null())
        || calls(message).any(|it| !it["extra_content"].is_null())
}

pub(crate) fn turns(messages: impl Iterator<Item = Value>) -> Vec<Turn> {
    let (mut turns, mut ids): (Vec<Turn>, Vec<Value>) = Default::default();
    for message in messages {
        for (id, result) in results(&message) {
            let actions = turns.last_mut().into_iter().flat_map(|turn| &mut turn.actions);
            let mut open = actions.zip(&ids).filter(|it| it.0.result.is_none());
            if let Some((action, _)) = open.find(|it| it.1 == id) {
                let content = text(&result["content"]).into();
                action.result = Some(Observation { content, exit_code: None });
            }
        }
        let text = text(&message["content"]);
        match message["role"].as_str() {
            Some("assistant") => {
                ids = calls(&message).map(|it| it["id"].clone()).collect();
                let actions = calls(&message).map(|it| Action::new(call(it), None)).collect();
                let reasoning = Turn::unstored_reasoning(has_reasoning(&message));
                turns.push(Turn { text, reasoning, actions, ..Turn::default() });
            }
            Some("tool") => {}
            _ if text.is_empty() => {}
            Some("user") => turns.push(Turn { speaker: Speaker::User, text, ..Turn::default() }),
            _ => turns.push(Turn { speaker: Speaker::System, text, ..Turn::default() }),
        }
    }
    turns
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn blocks<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    list(&message["content"]).iter().filter(move |it| it["type"] == kind)
}

pub(crate) fn calls(message: &Value) -> impl Iterator<Item = &Value> {
    list(&message["tool_calls"]).iter().chain(blocks(message, "tool_use"))
}

/// Each with its call's id.
pub(crate) fn results(message: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let whole = (message["role"] == "tool").then(|| (&message["tool_call_id"], message));
    blocks(message, "tool_result").map(|it| (&it["tool_use_id"], it)).chain(whole)
}

pub(crate) fn text(content: &Value) -> String {
    let parts = list(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect()
}

pub(crate) fn call(entry: &Value) -> Call {
    let (name, arguments) = match entry["function"]["arguments"].as_str() {
        Some(text) => {
            let text = if text.trim().is_empty() { "{}" } else { text };
            (&entry["function"]["name"], serde_json::from_str(text).unwrap_or_else(|_| text.into()))
        }
        None => (&entry["name"], entry["input"].clone()),
    };
    Call::new(name.as_str().unwrap_or_default(), arguments)
}
