//! Tells whether a model reasoned before a reply, from any trace that a log keeps of it.
//!
//! Reasoning is often hidden, summarised or encrypted. It returns to the model's prompt all the same,
//! so a signature or a count of tokens is as good a trace as the text.

mod signed;

use crate::json::Json;

/// The fields that hold reasoning, or the signature that stands for it.
const FIELDS: [&str; 10] = [
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "reasoning_items",
    "responses_reasoning_item",
    "thinking",
    "thinking_blocks",
    "thoughtSignature",
    "thought_signature",
    "thought_signatures",
];

/// The fields under which APIs and libraries nest a reply or its parts. A call's arguments are not
/// among them, since a tool may have a parameter called `reasoning`.
const CONTAINERS: [&str; 15] = [
    "choices",
    "content",
    "extra",
    "extra_content",
    "function",
    "google",
    "llm_message",
    "message",
    "output",
    "parts",
    "provider_specific_fields",
    "raw_data",
    "response",
    "tool_call",
    "tool_calls",
];

/// LiteLLM carries Gemini's signature in the id of a call, after this text.
const SIGNED_ID: &str = "__thought__";

/// Returns whether `reply` shows reasoning. It may be a model's message, a part of one, or a record
/// or response that holds one.
pub fn is_in(reply: &Json) -> bool {
    if reply.is_list() {
        return reply.items().iter().any(is_in);
    }
    // A Responses object repeats the request's `reasoning`, which is only a setting.
    let is_response = reply["output"].is_list();
    reply.fields().iter().any(|(name, value)| match &**name {
        "type" => matches!(value.text(), "reasoning" | "thinking" | "redacted_thinking"),
        "thought" => value.is_true(),
        "id" | "tool_call_id" => value.text().contains(SIGNED_ID),
        "usage" | "metrics" => tokens(value) > Some(0),
        "reasoning" if is_response => false,
        name if FIELDS.contains(&name) => is_filled(value),
        name => CONTAINERS.contains(&name) && is_in(value),
    })
}

/// Returns the number of reasoning tokens in a record of usage.
pub(crate) fn tokens(usage: &Json) -> Option<u64> {
    const NAMES: [&str; 4] =
        ["reasoning_tokens", "reasoning_output_tokens", "thinking_tokens", "thoughtsTokenCount"];
    let own = NAMES.iter().filter_map(|name| usage[*name].as_integer());
    let details = ["completion_tokens_details", "output_tokens_details", "extra"];
    own.chain(details.iter().filter_map(|name| tokens(usage.get(name)?))).max()
}

fn is_filled(value: &Json) -> bool {
    !value.text().is_empty() || !value.items().is_empty() || !value.fields().is_empty()
}
