use serde_json::{Map, Value, json};

use super::TAG;
use crate::Stop;
use crate::calls::PartialCall;
use crate::failure::Failure;
use crate::reply::{Parse, Pulse, Reply, append, has_content, list, openai_usage, text};

#[derive(Default)]
pub(crate) struct Parser {
    /// One for each of the reply's calls.
    marks: Vec<Marks>,
    /// DeepSeek's `reasoning_content`, which it wants back even if empty.
    thought: Option<String>,
    /// OpenRouter's `reasoning_details`.
    details: Vec<Value>,
}

/// What Chat attaches to a call besides its name and arguments.
#[derive(Default)]
struct Marks {
    id: String,
    /// Holds Gemini's thought signature.
    extra_content: Value,
    /// The name came again after the arguments had closed: an echo, or the start of a twin.
    named_again: bool,
}

impl Parse for Parser {
    fn event(&mut self, event: &Value, reply: &mut Reply<'_>) -> Result<Pulse, Failure> {
        reply.usage =
            openai_usage(&event["usage"], "prompt_tokens", "completion_tokens").or(reply.usage);
        let first = list(&event["choices"])
            .iter()
            .find(|choice| choice["index"].as_u64().unwrap_or(0) == 0);
        let Some(choice) = first else { return Ok(Pulse::Idle) };
        if has_content(&choice["error"]) {
            return Err(Failure::reported(None, choice.to_string().as_bytes()));
        }
        let streamed = choice["delta"].is_object();
        let delta = &choice[if streamed { "delta" } else { "message" }];
        // Some servers repeat the whole message in the last chunk. It counts only if nothing came before.
        if streamed || reply.parts() == 0 {
            self.read_text(delta, reply);
            for (position, call) in (0..).zip(list(&delta["tool_calls"])) {
                self.read_call(
                    if streamed { call["index"].as_u64() } else { Some(position) },
                    call,
                    reply,
                );
            }
        }
        let chances = list(&choice["logprobs"]["content"])
            .iter()
            .filter_map(|token| token["logprob"].as_f64());
        reply.least_token_chance =
            chances.map(f64::exp).chain(reply.least_token_chance).reduce(f64::min);

        reply.stop = Some(match text(&choice["finish_reason"]) {
            "" => {
                let mut fields = delta.as_object().into_iter().flatten();
                let working = fields.any(|(name, value)| name != "role" && has_content(value));
                return Ok(if working { Pulse::Content } else { Pulse::Idle });
            }
            "length" | "model_length" => Stop::Length,
            "content_filter" => Stop::Refusal,
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                return Err(Failure::passing(format!(
                    "the server gave up on the answer: {reason}"
                )));
            }
            "tool_calls" if reply.calls.is_empty() => {
                return Err(Failure::passing("the server announced tool calls, and sent none"));
            }
            _ => Stop::Done,
        });
        // Usage follows in a chunk of its own.
        Ok(Pulse::Content)
    }

    fn whole(&mut self, body: &Value, reply: &mut Reply<'_>) -> Result<(), Failure> {
        self.event(body, reply)?;
        if body["choices"][0]["message"].is_object() {
            reply.stop.get_or_insert(Stop::Done);
        }
        Ok(())
    }

    fn reasoning(&self) -> Option<Value> {
        let mut kept = Map::new();
        if let Some(thought) = self.thought.as_ref().filter(|_| !self.marks.is_empty()) {
            kept.insert("reasoning_content".into(), json!(thought));
        }
        if self.marks.iter().any(|marks| !marks.extra_content.is_null()) {
            let signatures = self.marks.iter().map(|marks| marks.extra_content.clone());
            kept.insert("extra_content".into(), signatures.collect());
        }
        if !self.details.is_empty() {
            let details = self.details.iter().cloned().map(|mut detail| {
                // A signature names its call by an id that the next request will not use.
                let names = |marks: &Marks| !marks.id.is_empty() && detail["id"] == marks.id;
                if let Some(position) = self.marks.iter().position(names) {
                    detail["id"] = position.into();
                }
                detail
            });
            kept.insert("reasoning_details".into(), details.collect());
        }
        (!kept.is_empty()).then(|| json!({ TAG: kept }))
    }
}

impl Parser {
    fn read_text(&mut self, delta: &Value, reply: &mut Reply<'_>) {
        let thought = delta["reasoning_content"].as_str();
        if let Some(piece) = thought {
            self.thought.get_or_insert_default().push_str(piece);
        }
        // A server that uses both names puts the same text under each.
        reply.think(thought.filter(|piece| !piece.is_empty()).unwrap_or(text(&delta["reasoning"])));
        list(&delta["reasoning_details"]).iter().for_each(|detail| self.read_detail(detail));
        reply.say(text(&delta["content"]));
        // Mistral's reasoning models send a list of parts.
        for part in list(&delta["content"]) {
            list(&part["thinking"]).iter().for_each(|piece| reply.think(text(&piece["text"])));
            reply.say(text(&part["text"]));
        }
        reply.refuse(text(&delta["refusal"]));
    }

    /// Joins the fragments of a detail, because the signature at its end covers its whole text.
    fn read_detail(&mut self, detail: &Value) {
        let Some(fields) = detail.as_object() else { return };
        let open = self.details.last_mut().filter(|last| {
            matches!(text(&detail["type"]), "reasoning.text" | "reasoning.summary")
                && (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
                && !has_content(&last["signature"])
        });
        let Some(open) = open else { return self.details.push(detail.clone()) };
        for (name, value) in fields.iter().filter(|(_, value)| has_content(value)) {
            match name.as_str() {
                "text" | "summary" => append(&mut open[name], text(value)),
                _ => open[name] = value.clone(),
            }
        }
    }

    fn read_call(&mut self, index: Option<u64>, delta: &Value, reply: &mut Reply<'_>) {
        let (id, name) = (text(&delta["id"]), text(&delta["function"]["name"]));
        let arguments = &delta["function"]["arguments"];
        let position = match self.continued(index, id, name, arguments, &reply.calls) {
            Ok(position) => position,
            Err(_) if id.is_empty() && !has_content(&delta["function"]) => return,
            Err(inherited) => {
                let call = PartialCall::new(index, if name.is_empty() { inherited } else { name });
                reply.calls.push(call);
                self.marks.push(Marks::default());
                self.marks.len() - 1
            }
        };
        let (call, marks) = (&mut reply.calls[position], &mut self.marks[position]);
        if call.name.is_empty() {
            call.name = name.into();
        }
        if marks.id.is_empty() {
            marks.id = id.into();
        }
        if has_content(&delta["extra_content"]) {
            marks.extra_content = delta["extra_content"].clone();
        }
        marks.named_again |= call.is_complete() && !name.is_empty();
        call.extend(arguments);
    }

    /// The position of the call that a delta continues, or else the name that a new call inherits.
    /// The index alone cannot tell: it may be missing, or 0 for every call.
    fn continued<'a>(
        &self,
        index: Option<u64>,
        id: &str,
        name: &str,
        arguments: &Value,
        calls: &'a [PartialCall],
    ) -> Result<usize, &'a str> {
        let candidates =
            (0..calls.len()).rev().filter(|&at| index.is_none() || calls[at].index == index);
        let by_id = candidates.clone().find(|&at| !id.is_empty() && self.marks[at].id == id);
        let position = by_id.or(candidates.clone().next()).ok_or("")?;
        let (call, marks) = (&calls[position], &self.marks[position]);
        let differs = |new: &str, old: &str| !new.is_empty() && !old.is_empty() && new != old;
        let opens = arguments.is_object() || text(arguments).trim_start().starts_with('{');
        let named = !name.is_empty();
        let twin = by_id.is_none() && call.is_complete() && opens && (named || marks.named_again);
        if twin || differs(name, &call.name) || (named && differs(id, &marks.id)) {
            return Err(&call.name);
        }
        Ok(position)
    }
}
