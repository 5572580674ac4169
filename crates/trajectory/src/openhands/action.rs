//! Converts an action of the OpenHands application to the call that it stands for.

use runahead_wire::json::{Invalid, Json};
use runahead_wire::message::ToolCall;
use serde_json::{Value, json};

use crate::Call;

const EDITOR: &str = "str_replace_editor";

/// Returns the model's own function call, or else the one that later versions make for this action.
pub(super) fn call(event: &Json) -> Result<Option<Call>, Invalid> {
    let metadata = &event["tool_call_metadata"];
    let made = metadata["model_response"]["choices"][0]["message"]["tool_calls"].items();
    if let Some(call) = made.iter().find(|call| call["id"] == metadata["tool_call_id"]) {
        return Ok(Some(ToolCall::read(call)?.to_call()));
    }
    let arguments = event["args"].or(event);
    let equivalent = as_function(event["action"].text(), arguments);
    Ok(match metadata["function_name"].as_str() {
        Some(name) => Some(Call::new(
            name,
            equivalent.map_or_else(|| arguments.to_value(), |(_, mapped)| mapped),
        )),
        None => equivalent.map(|(name, arguments)| Call::new(name, arguments)),
    })
}

fn as_function<'a>(action: &str, given: &'a Json) -> Option<(&'a str, Value)> {
    let field = |name: &str| given[name].to_value();
    let same = |names: &[&str]| names.iter().map(|name| (*name, field(name))).collect::<Value>();
    let (name, mut arguments) = match action {
        "run" => {
            let is_input = given["is_input"].is_true().then_some("true");
            ("execute_bash", json!({ "command": field("command"), "is_input": is_input }))
        }
        "run_ipython" => ("execute_ipython_cell", same(&["code"])),
        "read" => (
            EDITOR,
            json!({ "command": "view", "path": field("path"), "view_range": field("view_range") }),
        ),
        "write" => (
            EDITOR,
            json!({ "command": "create", "path": field("path"), "file_text": field("content") }),
        ),
        "edit" if given["command"].text().is_empty() => {
            ("edit_file", same(&["path", "content", "start", "end"]))
        }
        "edit" => {
            (EDITOR, same(&["command", "path", "file_text", "old_str", "new_str", "insert_line"]))
        }
        "browse" => ("web_read", same(&["url"])),
        "browse_interactive" => ("browser", json!({ "code": field("browser_actions") })),
        "delegate" if given["agent"].text() == "BrowsingAgent" => {
            ("delegate_to_browsing_agent", json!({ "task": given["inputs"]["task"].to_value() }))
        }
        "delegate" => ("delegate", same(&["agent", "inputs"])),
        "think" => ("think", same(&["thought"])),
        "finish" => ("finish", json!({ "message": given["final_thought"].name() })),
        "call_tool_mcp" => {
            return Some((given["name"].as_str()?, given["arguments"].unquoted().to_value()));
        }
        _ => return None,
    };
    // An action has a field for each optional argument, which the model would have left out.
    arguments.as_object_mut()?.retain(|_, value| !value.is_null());
    Some((name, arguments))
}
