//! Parses calls that a model wrote in its prose, and results that a harness wrapped in its own
//! text.

use serde_json::{Map, Value, json};

use crate::Call;

/// These parameters of the stock tools are not strings. The markup itself has no types.
const TYPED: [&str; 4] = ["view_range", "insert_line", "line_number", "timeout"];

/// Splits a reply into the prose before its calls, and the calls.
pub(crate) fn split(reply: &str) -> Option<(&str, Vec<Call>)> {
    let tagged = |tag, read: fn(&str) -> Option<Call>| {
        let (prose, rest) = reply.split_once(tag)?;
        let calls: Vec<_> = rest.split(tag).filter_map(read).collect();
        let prose = prose.trim_end().trim_end_matches("<tool_call>").trim_end();
        (!calls.is_empty()).then_some((prose, calls))
    };
    tagged("<function=", function)
        .or_else(|| tagged("<tool_call>", tool_call))
        .or_else(|| action(reply))
}

/// Parses `<function=NAME><parameter=KEY>VALUE</parameter></function>`. The last tag is often the
/// stop word, and so is missing.
fn function(text: &str) -> Option<Call> {
    let (name, mut rest) = text.split_once('>')?;
    let mut arguments = Map::new();
    while let Some(parameter) = rest.trim_start().strip_prefix("<parameter=") {
        let (key, after) = parameter.split_once('>')?;
        let value;
        (value, rest) = after.split_once("</parameter>")?;
        // A value of several lines has its tags on lines of their own.
        let value =
            value.strip_prefix('\n').and_then(|text| text.strip_suffix('\n')).unwrap_or(value);
        let typed = TYPED.contains(&key).then(|| serde_json::from_str(value).ok()).flatten();
        arguments.insert(key.to_owned(), typed.unwrap_or_else(|| value.into()));
    }
    let is_closed = rest.trim().is_empty() || rest.trim_start().starts_with("</");
    (is_closed && !name.contains(char::is_whitespace)).then(|| Call::new(name, arguments.into()))
}

/// Parses `<tool_call>{"name": …, "arguments": …}</tool_call>`.
fn tool_call(text: &str) -> Option<Call> {
    json_call(text.split("</tool_call>").next()?)
}

/// Parses τ-bench's `Action:` followed by JSON. The action `respond` is a message to the user, not
/// a call.
fn action(reply: &str) -> Option<(&str, Vec<Call>)> {
    let (prose, text) = reply.rsplit_once("Action:")?;
    Some((prose.trim_end(), vec![json_call(text).filter(|call| call.name() != "respond")?]))
}

fn json_call(text: &str) -> Option<Call> {
    let mut call: Value = serde_json::from_str(text).ok()?;
    let arguments = call.get_mut("arguments").map_or_else(|| json!({}), Value::take);
    Some(Call::new(call["name"].as_str()?, arguments))
}

/// Returns the results in a message that answers calls written as text.
pub(super) fn results(message: &str) -> Vec<&str> {
    let Some(tagged) = message.trim_start().strip_prefix("<tool_response>") else {
        return vec![message];
    };
    let results = tagged.split("<tool_response>");
    results
        .map(|text| text.trim_end().trim_end_matches("</tool_response>").trim_matches('\n'))
        .collect()
}

/// Returns an output without the words that SWE-agent, OpenHands or τ-bench put around it.
pub(crate) fn without_template(text: &str) -> &str {
    let footer = || text.strip_suffix("\nbash-$")?.rsplit_once("\n(Open file: ");
    let text = footer().map_or(text, |(output, _)| output);
    if text == "Your command ran successfully and did not produce any output." {
        return "";
    }
    let named = || Some(text.strip_prefix("EXECUTION RESULT of [")?.split_once("]:\n")?.1);
    let starts = ["OBSERVATION:\n", "Observation: ", "API output: "];
    starts.iter().find_map(|start| text.strip_prefix(start)).or_else(named).unwrap_or(text)
}
