use serde_json::Value;

use super::TAG;
use crate::calls::PartialCall;
use crate::failure::Failure;
use crate::reasoning::Items;
use crate::reply::{Parse, Pulse, Reply, append, has_content, list, text};
use crate::{Stop, Usage};

const COUNTERS: [&str; 4] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];

#[derive(Default)]
pub(crate) struct Parser {
    reasoning: Items,
    /// The thinking block that is arriving. Blocks come one after another.
    thinking: Option<Value>,
    /// How many blocks have begun, which numbers them for a server that does not.
    begun: u64,
    /// Held back until `message_stop`, since the stream is not whole before it.
    stop: Option<Stop>,
    counts: [u64; COUNTERS.len()],
}

impl Parse for Parser {
    fn event(&mut self, event: &Value, reply: &mut Reply<'_>) -> Result<Pulse, Failure> {
        let kind = text(&event["type"]);
        self.begun += u64::from(kind == "content_block_start");
        let index = event["index"].as_u64().unwrap_or(self.begun.saturating_sub(1));
        match kind {
            "message_start" => self.read_usage(&event["message"]["usage"], reply),
            "content_block_start" => self.open(index, &event["content_block"], reply),
            "content_block_delta" => return Ok(self.read_delta(index, &event["delta"], reply)),
            "content_block_stop" => self.close(index, reply),
            "message_delta" => {
                self.stop = event["delta"]["stop_reason"].as_str().map(stop).or(self.stop);
                self.read_usage(&event["usage"], reply);
            }
            "message_stop" => {
                reply.stop = self.stop.or(Some(Stop::Done));
                return Ok(Pulse::End);
            }
            _ => return Ok(Pulse::Idle),
        }
        Ok(Pulse::Content)
    }

    fn whole(&mut self, body: &Value, reply: &mut Reply<'_>) -> Result<(), Failure> {
        for (index, block) in (0..).zip(list(&body["content"])) {
            self.open(index, block, reply);
            self.close(index, reply);
        }
        self.read_usage(&body["usage"], reply);
        reply.stop = body["content"].is_array().then(|| stop(text(&body["stop_reason"])));
        Ok(())
    }

    fn reasoning(&self) -> Option<Value> {
        self.reasoning.tagged(TAG)
    }
}

impl Parser {
    fn open(&mut self, index: u64, block: &Value, reply: &mut Reply<'_>) {
        match text(&block["type"]) {
            "text" => reply.say(text(&block["text"])),
            "thinking" | "redacted_thinking" => {
                reply.think(text(&block["thinking"]));
                self.thinking = Some(block.clone());
            }
            "tool_use" => {
                let mut call = PartialCall::new(Some(index), text(&block["name"]));
                // A stream opens every call with `{}`, which is not its arguments.
                if !block["input"].as_object().is_some_and(|input| input.is_empty()) {
                    call.extend(&block["input"]);
                }
                reply.calls.push(call);
            }
            _ => {}
        }
    }

    fn read_delta(&mut self, index: u64, delta: &Value, reply: &mut Reply<'_>) -> Pulse {
        let field = match text(&delta["type"]) {
            "text_delta" => "text",
            "input_json_delta" => "partial_json",
            "thinking_delta" => "thinking",
            "signature_delta" => "signature",
            _ => return Pulse::Idle,
        };
        let piece = &delta[field];
        match field {
            "text" => reply.say(text(piece)),
            "partial_json" => reply.call(index).into_iter().for_each(|call| call.extend(piece)),
            _ => {
                reply.think(text(&delta["thinking"]));
                self.thinking.iter_mut().for_each(|block| append(&mut block[field], text(piece)));
            }
        }
        if has_content(piece) { Pulse::Content } else { Pulse::Idle }
    }

    fn close(&mut self, index: u64, reply: &mut Reply<'_>) {
        reply.call(index).into_iter().for_each(PartialCall::close);
        // A block that was cut off before its signature would be rejected.
        let signed =
            |block: &Value| has_content(&block["signature"]) || has_content(&block["data"]);
        if let Some(block) = self.thinking.take().filter(signed) {
            self.reasoning.keep(reply.parts(), block);
        }
    }

    /// Counts are cumulative, and a later event may leave some out.
    fn read_usage(&mut self, usage: &Value, reply: &mut Reply<'_>) {
        if !usage.is_object() {
            return;
        }
        for (count, name) in self.counts.iter_mut().zip(COUNTERS) {
            *count = usage[name].as_u64().unwrap_or(*count);
        }
        let [fresh, written, cached_tokens, completion_tokens] = self.counts;
        let prompt_tokens = fresh.saturating_add(written).saturating_add(cached_tokens);
        reply.usage = Some(Usage { prompt_tokens, cached_tokens, completion_tokens });
    }
}

fn stop(reason: &str) -> Stop {
    match reason {
        "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Stop::Length,
        "refusal" => Stop::Refusal,
        _ => Stop::Done,
    }
}
