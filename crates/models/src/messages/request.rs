use runahead_trajectory::Call;
use serde_json::{Value, json};

use super::TAG;
use crate::prompt::{is_blank, or_placeholder, prose};
use crate::reasoning::weave;
use crate::{Endpoint, Message, Mode, Prompt, Tool};

/// This API requires a limit.
const DEFAULT_MAX_TOKENS: u32 = 8192;

pub(crate) fn body(endpoint: &Endpoint, prompt: &Prompt<'_>) -> Value {
    let mut tools: Vec<Value> = prompt.tools.iter().map(tool).collect();
    let mut system = Vec::from_iter((!is_blank(prompt.system)).then(|| text_block(prompt.system)));
    // The cache covers tools, then system, so one breakpoint serves both.
    cache_through(if system.is_empty() { &mut tools } else { &mut system });
    let forbid_calls = !tools.is_empty() && prompt.mode == Mode::TextOnly;
    json!({
        "model": endpoint.model,
        "max_tokens": endpoint.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
        "system": (!system.is_empty()).then_some(system),
        "tools": (!tools.is_empty()).then_some(tools),
        "tool_choice": forbid_calls.then(|| json!({ "type": "none" })),
        "messages": messages(prompt),
        "stream": true,
    })
}

fn messages(prompt: &Prompt<'_>) -> Value {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut add = |role, blocks: Vec<Value>| match turns.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, earlier)) if *last == role => earlier.extend(blocks),
        _ => turns.push((role, blocks)),
    };
    for (message, ids) in prompt.turns() {
        match message {
            Message::User(text) => add("user", vec![text_block(or_placeholder(text))]),
            Message::Assistant { text, reasoning, actions } => {
                let calls = actions.iter().zip(&ids).map(|((call, _), id)| tool_use(call, id));
                let parts = prose(text, actions).map(text_block).into_iter().chain(calls);
                add("assistant", weave(reasoning.as_ref(), TAG, parts));
                let results = actions.iter().zip(&ids).map(|((_, result), id)| {
                    let content = or_placeholder(&result.text);
                    json!({ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error })
                });
                add("user", results.collect());
            }
        }
    }
    // The last breakpoint writes the cache. The one before it reads what the previous request
    // wrote, which a turn with many calls puts beyond the 20 blocks that the server looks back.
    for (_, blocks) in turns.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
        cache_through(blocks);
    }
    turns.into_iter().map(|(role, content)| json!({ "role": role, "content": content })).collect()
}

fn cache_through(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({ "type": "ephemeral" });
    }
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn tool(Tool { name, description, parameters }: &Tool) -> Value {
    json!({ "name": name, "description": description, "input_schema": parameters })
}

fn tool_use(call: &Call, id: &str) -> Value {
    // The input must be an object, even where the model wrote something else.
    let input = match call.arguments() {
        object @ Value::Object(_) => object.clone(),
        other => json!({ "invalid_arguments": other }),
    };
    json!({ "type": "tool_use", "id": id, "name": call.name(), "input": input })
}
