//! Finds the ids that a server gave an answer's calls.

use serde_json::Value;

use crate::value::{list, text};
use crate::{Answer, is_stream, sse};

impl Answer {
    /// Sets `call_ids` from the `body` of the response that held this answer, streamed or whole.
    pub fn read_call_ids(&mut self, mut body: &[u8]) {
        if self.calls.is_empty() {
            return;
        }
        let mut ids: Vec<String> = Vec::new();
        let mut read = |json: &[u8]| {
            for id in ids_in(&serde_json::from_slice(json).unwrap_or_default()) {
                // A stream may repeat a call's id in each of its events.
                if !id.is_empty() && !ids.iter().any(|known| known == id) {
                    ids.push(id.into());
                }
            }
        };
        if is_stream(body) == Some(false) {
            read(body);
        } else {
            let mut events = sse::Decoder::default();
            while let Some(event) = events.next(&mut body) {
                read(&event.data);
            }
        }
        if ids.len() == self.calls.len() {
            self.call_ids = ids;
        }
    }
}

/// Returns the ids of the calls in an event or a whole answer of any of the three APIs.
fn ids_in(event: &Value) -> impl Iterator<Item = &str> {
    let choices = list(&event["choices"]).iter();
    let chat = choices
        .filter(|choice| choice["index"].as_u64().unwrap_or(0) == 0)
        .flat_map(|choice| [&choice["delta"], &choice["message"]])
        .flat_map(|message| list(&message["tool_calls"]))
        .map(|call| &call["id"]);
    let lists = [&event["content"], &event["output"], &event["response"]["output"]];
    let parts = lists.into_iter().flat_map(list).chain([&event["content_block"], &event["item"]]);
    let others = parts.filter_map(|part| match text(&part["type"]) {
        "tool_use" => Some(&part["id"]),
        "function_call" => Some(&part["call_id"]),
        _ => None,
    });
    chat.chain(others).map(text)
}
