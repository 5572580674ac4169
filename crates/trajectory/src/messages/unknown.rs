//! Counts the messages and parts that may hold a call and that no reader understands.

use runahead_wire::json::Json;
use runahead_wire::message::{self, Message, Role};

use crate::task::RunSink;

/// The provider runs these itself, so they are a part of the model's turn and no calls.
const RUN_BY_PROVIDER: [&str; 8] = [
    "code_interpreter_call",
    "file_search_call",
    "image_generation_call",
    "mcp_call",
    "mcp_tool_use",
    "server_tool_use",
    "tool_search_call",
    "web_search_call",
];

pub(crate) fn count_unknown(json: &Json, runs: &mut RunSink) {
    let is_foreign = |part: &Json| !RUN_BY_PROVIDER.contains(&part["type"].text());
    match (message::role(json), json["role"].as_str()) {
        (None, Some(role)) => runs.not_understood(&format!("the role {role:?}"), 1),
        (None, None) if json["type"].text().ends_with("_call") && is_foreign(json) => {
            runs.not_understood(&format!("the item {:?}", json["type"].text()), 1);
        }
        (Some(Role::Assistant), _) => {
            let parts = json["content"].items().iter();
            let calls =
                Vec::from_iter(parts.filter(|part| looks_like_call(part) && is_foreign(part)));
            let read = || Message::read(json).ok().flatten().map_or(0, |read| read.calls.len());
            if let Some(last) = calls.last() {
                let kind = format!("a call in a part of type {:?}", last["type"].text());
                runs.not_understood(&kind, calls.len().saturating_sub(read()));
            }
        }
        _ => {}
    }
}

fn looks_like_call(part: &Json) -> bool {
    let has_any = |keys: &[&str]| keys.iter().any(|key| part.has(key));
    has_any(&["name", "toolName", "tool_name"]) && has_any(&["arguments", "args", "input"])
        || has_any(&["functionCall", "function_call", "toolUse"])
}
