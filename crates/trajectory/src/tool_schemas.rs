//! Reads the definitions of the tools that an actor was offered.

use std::sync::Arc;

use runahead_wire::json::Json;
use serde_json::json;

use crate::Tool;

/// Reads a list in the form of any model API, or τ²-bench's table by name. A tool that the provider
/// runs has no schema, and is left out.
pub(crate) fn read(definitions: &Json) -> Arc<[Tool]> {
    let by_name = definitions.fields().iter().map(|(_, definition)| definition);
    let tools = definitions.items().iter().chain(by_name).filter_map(|definition| {
        let tool = definition["function"].or(definition);
        let schema = tool["parameters"].or(&tool["input_schema"]).or(&tool["params"]);
        let is_function = !schema.is_null() || definition["type"].text() == "function";
        Some(Tool {
            name: tool["name"].as_str().filter(|_| is_function)?.into(),
            description: tool["description"].or(&tool["doc"]).text().into(),
            parameters: if schema.is_object() {
                schema.to_value()
            } else {
                json!({"type": "object"})
            },
        })
    });
    tools.collect()
}
