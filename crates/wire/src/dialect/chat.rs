//! Implements OpenAI's Chat Completions, and the variants of the many servers that imitate it.

use serde_json::{Map, Value, json};

use crate::partial::{Activity, Parse, PartialAnswer, PartialCall};
use crate::prompt::{is_blank, or_placeholder, prose, saved};
use crate::value::{append, has_content, list, text};
use crate::{Call, Failure, Message, Mode, Model, Prompt, Stop, Tool, ToolResult, Usage};

pub(crate) const NAME: &str = "chat";

pub(crate) fn request(model: &Model<'_>, prompt: &Prompt<'_>) -> Value {
    let mut body = json!({ "model": model.name, "messages": messages(prompt) });
    // OpenAI's reasoning models reject `max_tokens`. Other servers reject the newer name, or ignore
    // it.
    let limit = if is_openai(model.host) { "max_completion_tokens" } else { "max_tokens" };
    body[limit] = json!(model.max_tokens);
    if prompt.mode == Mode::Probe {
        // llama.cpp refuses tools, streaming and log-probabilities together.
        body["logprobs"] = true.into();
    } else {
        body["stream"] = true.into();
        // Mistral rejects fields that it does not know, and sends usage unasked.
        if !model.host.ends_with(".mistral.ai") {
            body["stream_options"] = json!({ "include_usage": true });
        }
    }
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(tool).collect();
        body["tool_choice"] = match prompt.mode {
            Mode::Free => Value::Null,
            Mode::TextOnly => "none".into(),
            Mode::Probe => "required".into(),
        };
    }
    body
}

fn tool(Tool { name, description, parameters }: &Tool) -> Value {
    let function = json!({ "name": name, "description": description, "parameters": parameters });
    json!({ "type": "function", "function": function })
}

fn messages(prompt: &Prompt<'_>) -> Vec<Value> {
    let mut messages = Vec::new();
    if !is_blank(prompt.system) {
        messages.push(json!({ "role": "system", "content": prompt.system }));
    }
    for (message, ids) in prompt.turns() {
        match message {
            Message::User(text) => {
                let text = or_placeholder(text);
                match messages.last_mut().filter(|last| last["role"] == "user") {
                    // Many chat templates insist that the roles alternate.
                    Some(last) => append(&mut last["content"], &format!("\n\n{text}")),
                    None => messages.push(json!({ "role": "user", "content": text })),
                }
            }
            Message::Assistant { text, reasoning, actions } => {
                messages.push(assistant(text, saved(reasoning, NAME), actions, &ids));
                messages.extend(actions.iter().zip(&ids).map(|((_, result), id)| {
                    json!({ "role": "tool", "tool_call_id": id, "content": or_placeholder(&result.text) })
                }));
            }
        }
    }
    messages
}

fn assistant(text: &str, kept: &Value, actions: &[(Call, ToolResult)], ids: &[String]) -> Value {
    let mut message = json!({ "role": "assistant", "content": prose(text, actions) });
    let calls = actions.iter().zip(ids).enumerate().map(|(position, ((call, _), id))| {
        let function = json!({ "name": call.name(), "arguments": call.arguments_text() });
        let mut call = json!({ "id": id, "type": "function", "function": function });
        let signature = &kept["extra_content"][position];
        if !signature.is_null() {
            call["extra_content"] = signature.clone();
        }
        call
    });
    if !actions.is_empty() {
        message["tool_calls"] = calls.collect();
    }
    if let Some(thought) = kept.get("reasoning_content") {
        message["reasoning_content"] = thought.clone();
    }
    if let Some(details) = kept["reasoning_details"].as_array() {
        let mut details = details.clone();
        for detail in &mut details {
            // The parser left a call's position where the server had put that call's id.
            if let Some(position) = detail["id"].as_u64() {
                detail["id"] = json!(ids.get(position as usize));
            }
        }
        message["reasoning_details"] = details.into();
    }
    message
}

/// Returns whether OpenAI's own servers answer at this host.
pub(crate) fn is_openai(host: &str) -> bool {
    host.ends_with(".openai.com") || host.ends_with(".azure.com")
}

#[derive(Default)]
pub(crate) struct Parser {
    /// This list has one entry for each of the answer's calls.
    metadata: Vec<CallMetadata>,
    /// Holds DeepSeek's `reasoning_content`, which DeepSeek wants back even if it is empty.
    thought: Option<String>,
    /// Holds OpenRouter's `reasoning_details`.
    details: Vec<Value>,
}

/// The fields that Chat Completions attaches to a call besides its name and arguments.
#[derive(Default)]
struct CallMetadata {
    id: String,
    /// Holds Gemini's thought signature.
    extra_content: Value,
    /// Whether the name came again after the arguments had closed. The server either repeated it or
    /// began a second call of the same tool.
    named_again: bool,
}

impl Parse for Parser {
    fn event(
        &mut self,
        event: &Value,
        answer: &mut PartialAnswer<'_>,
    ) -> Result<Activity, Failure> {
        answer.usage = Usage::of_openai(&event["usage"], "prompt_tokens", "completion_tokens")
            .or(answer.usage);
        let first = list(&event["choices"])
            .iter()
            .find(|choice| choice["index"].as_u64().unwrap_or(0) == 0);
        let Some(choice) = first else { return Ok(Activity::Idle) };
        if has_content(&choice["error"]) {
            return Err(Failure::reported(None, choice.to_string().as_bytes()));
        }
        let streamed = choice["delta"].is_object();
        let delta = &choice[if streamed { "delta" } else { "message" }];
        // Some servers repeat the whole message in the last chunk. It counts only if nothing came before.
        if streamed || answer.parts() == 0 {
            self.read_text(delta, answer);
            for (position, call) in (0..).zip(list(&delta["tool_calls"])) {
                let index = if streamed { call["index"].as_u64() } else { Some(position) };
                self.read_call(index, call, answer);
            }
        }
        let chances = list(&choice["logprobs"]["content"])
            .iter()
            .filter_map(|token| token["logprob"].as_f64());
        answer.least_token_chance =
            chances.map(f64::exp).chain(answer.least_token_chance).reduce(f64::min);

        answer.stop = Some(match text(&choice["finish_reason"]) {
            "" => {
                let mut fields = delta.as_object().into_iter().flatten();
                let working = fields.any(|(name, value)| name != "role" && has_content(value));
                return Ok(if working { Activity::Content } else { Activity::Idle });
            }
            "length" | "model_length" => Stop::Length,
            "content_filter" => Stop::Refusal,
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                return Err(Failure::transient(format!(
                    "the server gave up on the answer: {reason}"
                )));
            }
            "tool_calls" if answer.calls.is_empty() => {
                return Err(Failure::transient("the server announced tool calls, and sent none"));
            }
            _ => Stop::Done,
        });
        // Usage follows in a chunk of its own.
        Ok(Activity::Content)
    }

    fn whole(&mut self, body: &Value, answer: &mut PartialAnswer<'_>) -> Result<(), Failure> {
        self.event(body, answer)?;
        if body["choices"][0]["message"].is_object() {
            answer.stop.get_or_insert(Stop::Done);
        }
        Ok(())
    }

    fn reasoning(&self, _items: Vec<Value>) -> Option<Value> {
        let mut kept = Map::new();
        if let Some(thought) = self.thought.as_ref().filter(|_| !self.metadata.is_empty()) {
            kept.insert("reasoning_content".into(), json!(thought));
        }
        if self.metadata.iter().any(|metadata| !metadata.extra_content.is_null()) {
            let signatures = self.metadata.iter().map(|metadata| metadata.extra_content.clone());
            kept.insert("extra_content".into(), signatures.collect());
        }
        if !self.details.is_empty() {
            let details = self.details.iter().cloned().map(|mut detail| {
                // A signature names its call by an id that the next request will not use.
                let names = |metadata: &CallMetadata| {
                    !metadata.id.is_empty() && detail["id"] == metadata.id
                };
                if let Some(position) = self.metadata.iter().position(names) {
                    detail["id"] = position.into();
                }
                detail
            });
            kept.insert("reasoning_details".into(), details.collect());
        }
        (!kept.is_empty()).then(|| kept.into())
    }
}

impl Parser {
    fn read_text(&mut self, delta: &Value, answer: &mut PartialAnswer<'_>) {
        let thought = delta["reasoning_content"].as_str();
        if let Some(piece) = thought {
            self.thought.get_or_insert_default().push_str(piece);
        }
        // A server that uses both names puts the same text under each.
        answer.report_text(
            thought.filter(|piece| !piece.is_empty()).unwrap_or(text(&delta["reasoning"])),
        );
        list(&delta["reasoning_details"]).iter().for_each(|detail| self.read_detail(detail));
        answer.add_text(text(&delta["content"]));
        // Mistral's reasoning models send a list of parts.
        for part in list(&delta["content"]) {
            list(&part["thinking"])
                .iter()
                .for_each(|piece| answer.report_text(text(&piece["text"])));
            answer.add_text(text(&part["text"]));
        }
        answer.add_refusal(text(&delta["refusal"]));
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

    fn read_call(&mut self, index: Option<u64>, delta: &Value, answer: &mut PartialAnswer<'_>) {
        let (id, name) = (text(&delta["id"]), text(&delta["function"]["name"]));
        let arguments = &delta["function"]["arguments"];
        let position = match self.continued(index, id, name, arguments, &answer.calls) {
            Ok(position) => position,
            Err(_) if id.is_empty() && !has_content(&delta["function"]) => return,
            Err(inherited) => {
                let call = PartialCall::new(index, if name.is_empty() { inherited } else { name });
                answer.calls.push(call);
                self.metadata.push(CallMetadata::default());
                self.metadata.len() - 1
            }
        };
        let (call, metadata) = (&mut answer.calls[position], &mut self.metadata[position]);
        if call.name.is_empty() {
            call.name = name.into();
        }
        if metadata.id.is_empty() {
            metadata.id = id.into();
        }
        if has_content(&delta["extra_content"]) {
            metadata.extra_content = delta["extra_content"].clone();
        }
        metadata.named_again |= call.is_complete() && !name.is_empty();
        call.extend(arguments);
    }

    /// Returns the position of the call that a delta continues, or else the name that a new call
    /// inherits. The index alone cannot tell, because it may be missing, or 0 for every call.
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
        let by_id = candidates.clone().find(|&at| !id.is_empty() && self.metadata[at].id == id);
        let position = by_id.or(candidates.clone().next()).ok_or("")?;
        let (call, metadata) = (&calls[position], &self.metadata[position]);
        let differs = |new: &str, old: &str| !new.is_empty() && !old.is_empty() && new != old;
        let opens = arguments.is_object() || text(arguments).trim_start().starts_with('{');
        let named = !name.is_empty();
        let is_second_call =
            by_id.is_none() && call.is_complete() && opens && (named || metadata.named_again);
        if is_second_call || differs(name, &call.name) || (named && differs(id, &metadata.id)) {
            return Err(&call.name);
        }
        Ok(position)
    }
}
