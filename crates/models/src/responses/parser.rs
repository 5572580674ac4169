use std::collections::HashSet;

use serde_json::{Value, json};

use super::TAG;
use crate::Stop;
use crate::calls::PartialCall;
use crate::failure::Failure;
use crate::reasoning::Items;
use crate::reply::{Parse, Pulse, Reply, has_content, list, openai_usage, text};

#[derive(Default)]
pub(crate) struct Parser {
    reasoning: Items,
    /// How many items have begun, which numbers them for a server that does not.
    begun: u64,
    /// Items whose text came in deltas. Their closing events repeat it.
    spoken: HashSet<u64>,
    any_done: bool,
}

impl Parse for Parser {
    fn event(&mut self, event: &Value, reply: &mut Reply<'_>) -> Result<Pulse, Failure> {
        let Some(kind) = text(&event["type"]).strip_prefix("response.") else {
            return Ok(Pulse::Idle);
        };
        self.begun += u64::from(kind == "output_item.added");
        let index = event["output_index"].as_u64().unwrap_or(self.begun.saturating_sub(1));
        let (item, delta) = (&event["item"], &event["delta"]);
        match kind {
            "output_item.added" if item["type"] == "function_call" => {
                reply.calls.push(PartialCall::new(Some(index), text(&item["name"])));
            }
            "output_item.added" => {}
            "output_item.done" => self.read_item(index, item, reply),
            "function_call_arguments.delta" => {
                reply.call(index).into_iter().for_each(|call| call.extend(delta));
            }
            "function_call_arguments.done" => {
                reply.call(index).into_iter().for_each(|call| call.settle(&event["arguments"]));
            }
            "output_text.delta" | "refusal.delta" => {
                self.spoken.insert(index);
                reply.refused |= kind == "refusal.delta";
                reply.say(text(delta));
            }
            "reasoning_text.delta" | "reasoning_summary_text.delta" => reply.think(text(delta)),
            "completed" | "incomplete" | "failed" => {
                self.read_end(kind, &event["response"], reply)?;
                return Ok(Pulse::End);
            }
            _ => return Ok(Pulse::Idle),
        }
        Ok(if delta == "" { Pulse::Idle } else { Pulse::Content })
    }

    fn whole(&mut self, body: &Value, reply: &mut Reply<'_>) -> Result<(), Failure> {
        if !body["output"].is_array() {
            return Ok(());
        }
        self.read_end(body["status"].as_str().unwrap_or("completed"), body, reply)
    }

    fn reasoning(&self) -> Option<Value> {
        self.reasoning.tagged(TAG)
    }
}

impl Parser {
    fn read_item(&mut self, index: u64, item: &Value, reply: &mut Reply<'_>) {
        self.any_done = true;
        match text(&item["type"]) {
            "function_call" => {
                if reply.call(index).is_none() {
                    reply.calls.push(PartialCall::new(Some(index), text(&item["name"])));
                }
                reply.call(index).into_iter().for_each(|call| call.settle(&item["arguments"]));
            }
            "message" if !self.spoken.contains(&index) => {
                for part in list(&item["content"]) {
                    reply.say(text(&part["text"]));
                    reply.refuse(text(&part["refusal"]));
                }
            }
            "reasoning" => {
                let mut kept = json!({ "type": "reasoning", "summary": list(&item["summary"]) });
                // With an id, OpenAI looks for a stored item and for the ids of those after it.
                // Servers of open models send plain text, and want the id.
                if has_content(&item["encrypted_content"]) {
                    kept["encrypted_content"] = item["encrypted_content"].clone();
                } else if has_content(&item["content"]) {
                    kept["id"] = item["id"].clone();
                    kept["content"] = item["content"].clone();
                } else {
                    return;
                }
                self.reasoning.keep(reply.parts(), kept);
            }
            _ => {}
        }
    }

    fn read_end(
        &mut self,
        status: &str,
        response: &Value,
        reply: &mut Reply<'_>,
    ) -> Result<(), Failure> {
        if has_content(&response["error"]) {
            return Err(Failure::reported(None, response["error"].to_string().as_bytes()));
        }
        reply.stop = Some(match status {
            "completed" => Stop::Done,
            "incomplete" if response["incomplete_details"]["reason"] == "content_filter" => {
                Stop::Refusal
            }
            "incomplete" => Stop::Length,
            _ => return Err(Failure::passing(format!("the response's status is {status}"))),
        });
        if !self.any_done {
            for (index, item) in (0..).zip(list(&response["output"])) {
                self.read_item(index, item, reply);
            }
        }
        reply.usage = openai_usage(&response["usage"], "input_tokens", "output_tokens");
        Ok(())
    }
}
