//! Defines the tools that runahead itself offers a model.

use runahead_models::Tool;
use serde_json::{Map, Value, json};

pub(crate) const GIVE_UP: &str = "give_up";
pub(crate) const READING_TOOLS: [&str; 3] = ["read", "glob", "grep"];

pub(crate) fn give_up() -> Tool {
    let purpose = "End the run because the task cannot be done.";
    tool(GIVE_UP, purpose, 1, &[("reason", "string", "What stands in the way")])
}

pub(crate) fn shell_tools() -> Vec<Tool> {
    let path = ("path", "string", "Absolute, or relative to the workspace");
    let command = ("command", "string", "The command");
    let offset = ("offset", "integer", "The first line, from 1");
    let limit = ("limit", "integer", "How many lines");
    let content = ("content", "string", "The whole text");
    let old = ("old_string", "string", "The text as it is");
    let new = ("new_string", "string", "The text to put in its place");
    let replace_all = ("replace_all", "boolean", "Replace every occurrence");
    let folder = ("path", "string", "Where to look; by default the workspace");
    let glob = ("pattern", "string", "Such as src/**/*.rs");
    let regex = ("pattern", "string", "In Perl's syntax");
    let files = ("glob", "string", "Search only files that match, such as *.py");
    let mode =
        ("output_mode", "string", "content for the lines, count, or by default the files' names");
    let edit = "Replace exact text in a file. It must occur once, unless replace_all is set.";
    vec![
        tool(
            "bash",
            "Run a command in a fresh bash in the workspace, with no input.",
            1,
            &[command],
        ),
        tool("read", "Show a file with line numbers.", 1, &[path, offset, limit]),
        tool("write", "Create or replace a file.", 2, &[path, content]),
        tool("edit", edit, 3, &[path, old, new, replace_all]),
        tool("glob", "List the files whose paths match.", 1, &[glob, folder]),
        tool("grep", "Search files for a regular expression.", 1, &[regex, folder, files, mode]),
    ]
}

/// Describes a tool. Each argument is given as its name, type and meaning, and the first `required`
/// of them must be present in a call.
fn tool(name: &str, description: &str, required: usize, arguments: &[(&str, &str, &str)]) -> Tool {
    let property = |&(name, kind, meaning): &(&str, &str, &str)| {
        (name.into(), json!({"type": kind, "description": meaning}))
    };
    let properties: Map<String, Value> = arguments.iter().map(property).collect();
    let required = Vec::from_iter(arguments.iter().take(required).map(|(name, ..)| name));
    let parameters = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    Tool { name: name.into(), description: description.into(), parameters }
}
