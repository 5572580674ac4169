use serde_json::{Value, json};

use super::TAG;
use crate::prompt::{is_blank, or_placeholder, prose};
use crate::reasoning::weave;
use crate::{Endpoint, Message, Mode, Prompt, Tool};

pub(crate) fn body(endpoint: &Endpoint, prompt: &Prompt<'_>) -> Value {
    let has_tools = !prompt.tools.is_empty();
    json!({
        "model": endpoint.model,
        "instructions": (!is_blank(prompt.system)).then_some(prompt.system),
        "input": input(prompt),
        "tools": has_tools.then(|| prompt.tools.iter().map(tool).collect::<Value>()),
        "tool_choice": (has_tools && prompt.mode == Mode::TextOnly).then_some("none"),
        "max_output_tokens": endpoint.max_tokens,
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
    })
}

/// Strict mode, the default here, would make every optional parameter required.
fn tool(Tool { name, description, parameters }: &Tool) -> Value {
    json!({ "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false })
}

fn input(prompt: &Prompt<'_>) -> Vec<Value> {
    let mut items = Vec::new();
    for (message, ids) in prompt.turns() {
        match message {
            Message::User(text) => {
                items.push(json!({ "role": "user", "content": or_placeholder(text) }))
            }
            Message::Assistant { text, reasoning, actions } => {
                let said = prose(text, actions)
                    .map(|text| json!({ "role": "assistant", "content": text }));
                let calls = actions.iter().zip(&ids).map(|((call, _), id)| {
                    let (name, arguments) = (call.name(), call.arguments_text());
                    json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments })
                });
                items.extend(weave(reasoning.as_ref(), TAG, said.into_iter().chain(calls)));
                items.extend(actions.iter().zip(&ids).map(|((_, result), id)| {
                    json!({ "type": "function_call_output", "call_id": id, "output": or_placeholder(&result.text) })
                }));
            }
        }
    }
    items
}
