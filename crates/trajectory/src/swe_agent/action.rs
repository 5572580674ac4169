//! Converts a SWE-agent action, which is always a command line, to the call that it stands for.

use std::collections::HashMap;

use runahead_wire::json::Json;
use runahead_wire::message::ToolCall;
use serde_json::{Value, json};

use crate::Call;

const EDITOR: &str = "str_replace_editor";

/// The commands of the stock tool bundles, which no ordinary shell has.
const COMMANDS: [&str; 17] = [
    "append",
    "create",
    "edit",
    "exit_forfeit",
    "filemap",
    "find_file",
    "goto",
    "insert",
    "open",
    "scroll_down",
    "scroll_up",
    "search_dir",
    "search_file",
    "set_cursors",
    EDITOR,
    "submit",
    "view_image",
];

/// The model's function calls, by the action that each was turned into.
pub(super) struct NativeCalls<'a>(HashMap<&'a str, ToolCall<'a>>);

impl<'a> NativeCalls<'a> {
    pub(super) fn of(history: &[&'a Json<'a>]) -> Self {
        let native = |message: &&'a Json<'a>| {
            let action = message["action"].as_str()?.trim();
            Some((action, ToolCall::read(&message["tool_calls"][0]).ok()?))
        };
        Self(history.iter().filter_map(native).collect())
    }

    pub(super) fn call(&self, action: &str) -> Call {
        let word = action.split_whitespace().next().unwrap_or_default();
        let name = match self.0.get(action) {
            Some(native) if native.name == EDITOR => return native.to_call(),
            Some(native) if native.name == word && word != "bash" => word,
            _ if COMMANDS.contains(&word) => word,
            _ => "bash",
        };
        let named = (name == EDITOR).then(|| editor_arguments(action)).flatten();
        Call::new(name, named.unwrap_or_else(|| json!({ "command": action })))
    }
}

/// Parses `str_replace_editor COMMAND PATH [--NAME VALUE]…`, and fails if anything follows it.
fn editor_arguments(action: &str) -> Option<Value> {
    let mut words = shlex::split(action)?.into_iter().skip(1);
    let mut arguments = json!({ "command": words.next()?, "path": words.next()? });
    while let Some(option) = words.next() {
        let mut number = || words.next()?.parse::<i64>().ok();
        let name = option.strip_prefix("--")?;
        arguments[name] = match name {
            "view_range" => json!([number()?, number()?]),
            "insert_line" => number()?.into(),
            _ => words.next()?.into(),
        };
    }
    Some(arguments)
}
