//! The tools that runahead itself offers a model.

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
    let folder = ("path", "string", "Where to look; by default the workspace");
    vec![
        tool(
            "bash",
            "Run a command in a fresh bash in the workspace, with no input.",
            1,
            &[("command", "string", "The command")],
        ),
        tool(
            "read",
            "Show a file with line numbers.",
            1,
            &[
                path,
                ("offset", "integer", "The first line, from 1"),
                ("limit", "integer", "How many lines"),
            ],
        ),
        tool(
            "write",
            "Create or replace a file.",
            2,
            &[path, ("content", "string", "The whole text")],
        ),
        tool(
            "edit",
            "Replace exact text in a file. It must occur once, unless replace_all is set.",
            3,
            &[
                path,
                ("old_string", "string", "The text as it is"),
                ("new_string", "string", "The text to put in its place"),
                ("replace_all", "boolean", "Replace every occurrence"),
            ],
        ),
        tool(
            "glob",
            "List the files whose paths match.",
            1,
            &[("pattern", "string", "Such as src/**/*.rs"), folder],
        ),
        tool(
            "grep",
            "Search files for a regular expression.",
            1,
            &[
                ("pattern", "string", "In Perl's syntax"),
                folder,
                ("glob", "string", "Search only files that match, such as *.py"),
                (
                    "output_mode",
                    "string",
                    "content for the lines, count, or by default the files' names",
                ),
            ],
        ),
    ]
}

/// Each argument is its name, type and meaning. The first so many are required.
fn tool(name: &str, description: &str, required: usize, arguments: &[(&str, &str, &str)]) -> Tool {
    let property = |&(name, kind, meaning): &(&str, &str, &str)| {
        (name.into(), json!({"type": kind, "description": meaning}))
    };
    let properties: Map<String, Value> = arguments.iter().map(property).collect();
    let required = Vec::from_iter(arguments.iter().take(required).map(|it| it.0));
    let parameters = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    Tool { name: name.into(), description: description.into(), parameters }
}
