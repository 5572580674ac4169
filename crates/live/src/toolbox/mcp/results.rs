//! Words the outcome of an MCP call as a tool's result.

use rmcp::ServiceError;
use rmcp::model::CallToolResult;
use runahead_audit::TIMED_OUT;
use runahead_trajectory::Observation;
use serde_json::{Value, json};

/// `outcome` is absent if the call timed out. `Err` holds a failure of the server, and a tool's own
/// error is `Ok`.
pub(super) fn observe(
    outcome: Option<Result<CallToolResult, ServiceError>>,
) -> Result<Observation, Observation> {
    let (content, code) = match outcome {
        Some(Ok(result)) => {
            let exit_code = (result.is_error == Some(true)).then_some(1);
            return Ok(Observation { content: content(&json!(result)).into(), exit_code });
        }
        Some(Err(ServiceError::McpError(error))) => (error.message, 1),
        Some(Err(ServiceError::UnexpectedResponse)) => (
            "The tool's server gave no result. It may want input that cannot be given here.".into(),
            1,
        ),
        // A transport's error is not passed on, because it may quote the address.
        Some(Err(_)) => ("The tool's server cannot be reached.".into(), 1),
        None => ("The tool did not answer in time, and may still take effect.".into(), TIMED_OUT),
    };
    Err(Observation { content: content.into(), exit_code: Some(code) })
}

fn content(result: &Value) -> String {
    let text = |block: &Value| {
        let text =
            block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str());
        let left_out = || format!("[content of type {} was left out]", block["type"]);
        text.map_or_else(left_out, String::from)
    };
    let mut texts = Vec::from_iter(result["content"].as_array().into_iter().flatten().map(text));
    let structured = result.get("structuredContent").filter(|value| !is_repeated_in(&texts, value));
    texts.extend(structured.map(Value::to_string));
    texts.join("\n")
}

/// Returns whether the texts already say all that the structured content does. The Python SDK wraps
/// a value that is no object as `result`, and gives each item of a list a text of its own.
fn is_repeated_in(texts: &[String], structured: &Value) -> bool {
    let spells = |text: &String, value: &Value| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
    let fields = structured.as_object().filter(|fields| fields.len() == 1);
    let inner = fields.and_then(|fields| fields.get("result")).unwrap_or(structured);
    let is_itemised = inner.as_array().is_some_and(|items| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| spells(text, item))
    });
    is_itemised || texts.iter().any(|text| spells(text, structured) || spells(text, inner))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structured_content_is_shown_unless_the_text_repeats_it() {
        let cases: [(&[&str], Value, &str); 6] = [
            (&["Found one."], json!({"id": 7}), "Found one.\n{\"id\":7}"),
            (&[], json!({"result": []}), "{\"result\":[]}"),
            (&["{ \"id\": 7 }"], json!({"id": 7}), "{ \"id\": 7 }"),
            (&["7"], json!({"result": "7"}), "7"),
            (&["a", "2"], json!({"result": ["a", 2]}), "a\n2"),
            (&["a"], json!(["a", "b"]), "a\n[\"a\",\"b\"]"),
        ];
        for (texts, structured, shown) in cases {
            let blocks = Vec::from_iter(texts.iter().map(|text| json!({"text": text})));
            assert_eq!(
                content(&json!({"content": blocks, "structuredContent": structured})),
                shown
            );
        }
    }
}
