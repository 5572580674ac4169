use runahead_trajectory::Call;
use serde_json::{Value, json};

use super::TAG;
use crate::prompt::{is_blank, or_placeholder, prose};
use crate::reply::append;
use crate::{Endpoint, Message, Mode, Prompt, Tool, ToolResult};

pub(crate) fn body(endpoint: &Endpoint, host: &str, prompt: &Prompt<'_>) -> Value {
    let mut body = json!({ "model": endpoint.model, "messages": messages(prompt) });
    // OpenAI's reasoning models reject the old name. Others reject the new one, or ignore it.
    let is_openai = host.ends_with(".openai.com") || host.ends_with(".azure.com");
    body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] =
        json!(endpoint.max_tokens);
    if prompt.mode == Mode::Probe {
        // llama.cpp refuses tools, streaming and log-probabilities together.
        body["logprobs"] = true.into();
    } else {
        body["stream"] = true.into();
        // Mistral rejects fields that it does not know, and sends usage unasked.
        if !host.ends_with(".mistral.ai") {
            body["stream_options"] = json!({ "include_usage": true });
        }
    }
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(tool).collect();
        body["tool_choice"] = match prompt.mode {
            Mode::Free => Value::Null,
            Mode::TextOnly => "none".into(),
            Mode::Probe => "required".into(),
        };
    }
    body
}

fn tool(Tool { name, description, parameters }: &Tool) -> Value {
    let function = json!({ "name": name, "description": description, "parameters": parameters });
    json!({ "type": "function", "function": function })
}

fn messages(prompt: &Prompt<'_>) -> Vec<Value> {
    let mut messages = Vec::new();
    if !is_blank(prompt.system) {
        messages.push(json!({ "role": "system", "content": prompt.system }));
    }
    for (message, ids) in prompt.turns() {
        match message {
            Message::User(text) => {
                match messages.last_mut().filter(|last| last["role"] == "user") {
                    // Many chat templates insist that the roles alternate.
                    Some(last) => {
                        append(&mut last["content"], &format!("\n\n{}", or_placeholder(text)))
                    }
                    None => {
                        messages.push(json!({ "role": "user", "content": or_placeholder(text) }))
                    }
                }
            }
            Message::Assistant { text, reasoning, actions } => {
                let kept = reasoning.as_ref().map_or(&Value::Null, |reasoning| &reasoning[TAG]);
                messages.push(assistant(text, kept, actions, &ids));
                messages.extend(actions.iter().zip(&ids).map(|((_, result), id)| {
                    json!({ "role": "tool", "tool_call_id": id, "content": or_placeholder(&result.text) })
                }));
            }
        }
    }
    messages
}

fn assistant(text: &str, kept: &Value, actions: &[(Call, ToolResult)], ids: &[String]) -> Value {
    let mut message = json!({ "role": "assistant", "content": prose(text, actions) });
    let calls = actions.iter().zip(ids).enumerate().map(|(position, ((call, _), id))| {
        let function = json!({ "name": call.name(), "arguments": call.arguments_text() });
        let mut call = json!({ "id": id, "type": "function", "function": function });
        if let Some(signature) =
            kept["extra_content"].get(position).filter(|extra| !extra.is_null())
        {
            call["extra_content"] = signature.clone();
        }
        call
    });
    if !actions.is_empty() {
        message["tool_calls"] = calls.collect();
    }
    if let Some(thought) = kept.get("reasoning_content") {
        message["reasoning_content"] = thought.clone();
    }
    if let Some(details) = kept["reasoning_details"].as_array() {
        let mut details = details.clone();
        for detail in &mut details {
            // The parser left a call's position where the server had put that call's id.
            if let Some(position) = detail["id"].as_u64() {
                detail["id"] = json!(ids.get(position as usize));
            }
        }
        message["reasoning_details"] = details.into();
    }
    message
}
