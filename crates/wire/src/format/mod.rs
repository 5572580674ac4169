//! Appends turns to a request exactly as its client would. The format is learned from the last turn
//! that the client sent back.

mod examples;
mod items;
mod markers;
mod spelling;

use serde_json::{Value, json};

use crate::history::{self, PrefixDigest, prefix_digest};
use crate::ids::positional_id;
use crate::raw::{Raw, spliced};
use crate::value::{has_content, list, overwrite};
use crate::{Answer, Api, Call, Delivered, RequestBody};
use examples::Examples;
use items::{ItemExamples, call_item};
use markers::{Marked, Markers};
use spelling::Spelling;

/// The names under which Chat Completions servers give reasoning as text.
const THOUGHT_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

/// An assistant's turn to append to a request.
pub struct AppendedTurn<'a> {
    pub text: &'a str,
    /// The reasoning as [`Answer::reasoning`] holds it.
    pub reasoning: Option<&'a Value>,
    /// Each call, with the text of its result.
    pub actions: Vec<(&'a Call, &'a str)>,
    /// The answer as the client got it. Without it, the calls get ids from their position.
    pub delivered: Option<&'a Delivered>,
}

/// The body of a request that a client would send.
pub struct Continuation {
    pub body: String,
    /// For each appended turn, the digest of the request that it answers.
    pub prefixes: Vec<PrefixDigest>,
}

/// The way in which one client writes a turn and its results into its next request.
#[derive(Clone)]
pub struct MessageFormat {
    api: Api,
    examples: Examples,
    items: ItemExamples,
    /// The `content` that the client sends for a turn without prose: null, an empty text, or no
    /// field.
    no_text: Option<Value>,
    /// Whether the client sends an answer's prose and its reasoning back, as far as is known.
    keeps_prose: bool,
    keeps_reasoning: bool,
    /// The [`THOUGHT_FIELDS`] that the client fills. Until that is known, they are the server's.
    thought_fields: Vec<&'static str>,
    /// Whether the client sent the last answer back with reasoning, which no draft can foresee.
    pub needs_reasoning: bool,
    spelling: Spelling,
    markers: Markers,
}

impl MessageFormat {
    /// Starts with the format in which the official clients send back the official servers'
    /// answers.
    pub fn new(api: Api, url: &str) -> Self {
        Self {
            api,
            examples: Examples::official(api),
            items: ItemExamples::default(),
            thought_fields: Vec::new(),
            no_text: Some(Value::Null),
            keeps_prose: true,
            keeps_reasoning: true,
            needs_reasoning: false,
            spelling: Spelling::expected_at(url),
            markers: Markers::default(),
        }
    }

    /// Learns from the last turn in `request`. `before` is the request that it continues, with the
    /// answer to that one.
    pub fn learn(&mut self, request: &RequestBody, before: Option<(&RequestBody, &Answer)>) {
        let Some(last) = request.answers().next_back() else { return };
        let newest = Vec::from_iter(request.messages_from(last));
        let is_answer = |message: &&Value| history::is_answer(&message["role"], &message["type"]);
        let said = &newest[..newest.iter().take_while(is_answer).count()];
        let result = newest.iter().flat_map(history::results).last();
        let (Some(call), Some((_, result))) = (said.iter().flat_map(history::calls).last(), result)
        else {
            return;
        };
        let is_prose = |message: &Value| {
            message["role"] == "assistant" && !history::text(&message["content"]).is_empty()
        };
        let has_text = said.iter().any(is_prose);
        if let Some((before, answer)) = before {
            self.markers.learn(before, request);
            if !answer.text.is_empty() {
                self.keeps_prose = has_text;
            }
            self.needs_reasoning = said.iter().any(history::has_reasoning);
            if self.needs_reasoning || has_reasoning(answer) {
                self.keeps_reasoning = self.needs_reasoning;
            }
        }
        for index in last..last + said.len() {
            self.spelling.learn(request.message(index), request.tools());
        }
        if self.api == Api::Responses {
            return self.items.learn(&newest);
        }
        let message = &said[0];
        if THOUGHT_FIELDS.iter().any(|&field| has_content(&message[field])) {
            self.thought_fields = THOUGHT_FIELDS.into();
            self.thought_fields.retain(|&field| has_content(&message[field]));
        }
        if let Some(examples) = self.examples.relearned(message, call, result) {
            self.examples = examples;
            if !has_text && self.api == Api::Chat {
                self.no_text = message.get("content").cloned();
            }
        }
    }

    /// Returns whether the client makes up an id for each result. None of its requests can then be
    /// foreseen.
    pub fn names_results(&self) -> bool {
        self.items.names_results()
    }

    /// Returns the prose of an answer as it returns to the context.
    pub fn prose<'a>(&self, answer: &'a Answer) -> &'a str {
        if self.keeps_prose || answer.calls.is_empty() { &answer.text } else { "" }
    }

    /// Returns the reasoning of an answer, if it returns to the context.
    pub fn reasoning<'a>(&self, answer: &'a Answer) -> Option<&'a Value> {
        answer.reasoning.as_ref().filter(|_| self.keeps_reasoning && has_reasoning(answer))
    }

    /// Returns the request that the client would send after these turns, or `None` if they hold
    /// something that cannot be foreseen. The rest of the body keeps its bytes, since the order of a
    /// schema's keys reaches the model.
    pub fn append(&self, base: &RequestBody, turns: &[AppendedTurn<'_>]) -> Option<Continuation> {
        let (tools, mut prefix, mut more) = (base.tools(), base.prefix, String::new());
        let (mut edits, mut prefixes) = (Vec::new(), Vec::new());
        if let Some(span) = base.previous_answer.clone() {
            edits.push((span, json!(turns.last()?.delivered?.answer_id.as_ref()?).to_string()));
        }
        for (age, turn) in (0..turns.len()).rev().zip(turns) {
            let positional = |position| positional_id(self.api, prefix, position);
            let ids = match turn.delivered {
                Some(delivered) => delivered.call_ids.clone(),
                None => (0..turn.actions.len()).map(positional).collect(),
            };
            let messages = match self.api {
                _ if ids.len() != turn.actions.len() || self.names_results() => return None,
                Api::Responses => self.response_items(&ids, turn, tools)?,
                _ => self.messages(&ids, turn, tools)?,
            };
            prefixes.push(prefix);
            prefix = prefix_digest(messages.iter().rev().cloned());
            for mut message in messages {
                self.markers.age(&mut message, age);
                more.extend([",", &self.spelling.message(&message, tools)]);
            }
        }
        let unmarked = self.markers.expired(base, turns.len());
        let edit = |Marked { index, message, .. }| {
            (base.messages[index].clone(), self.spelling.message(&message, tools))
        };
        // Nothing can be appended to an input that is a bare text.
        let end = base.messages.last().filter(|last| base.text[last.start..].starts_with('{'))?.end;
        edits.extend(unmarked.into_iter().map(edit).chain([(end..end, more)]));
        Some(Continuation { body: spliced(&base.text, edits), prefixes })
    }

    /// Returns the Responses items for one turn. Prose and reasoning have ids of their own, so they
    /// can be written only once the client has got them.
    fn response_items(
        &self,
        ids: &[String],
        turn: &AppendedTurn,
        tools: Raw<'_>,
    ) -> Option<Vec<Value>> {
        let (calls, outputs): (Vec<_>, Vec<_>) = turn.actions.iter().copied().unzip();
        let is_kept = |item: &&Value| match item["type"].as_str() {
            Some("message") => self.keeps_prose,
            Some("reasoning") => self.keeps_reasoning,
            _ => true,
        };
        let guessed = |(id, call): (&String, &Call)| call_item(id, call, &self.spelling, tools);
        let answer = match turn.delivered {
            Some(delivered) => Vec::from_iter(delivered.items.iter().filter(is_kept).cloned()),
            None if self.needs_reasoning || turn.reasoning.is_some() || !turn.text.is_empty() => {
                return None;
            }
            None => ids.iter().zip(calls).map(guessed).collect(),
        };
        Some(self.items.turn(&answer, &outputs))
    }

    /// Returns the messages for one turn, or `None` if it holds reasoning that only the client can
    /// write.
    fn messages(&self, ids: &[String], turn: &AppendedTurn, tools: Raw<'_>) -> Option<Vec<Value>> {
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for (position, (&(call, output), id)) in turn.actions.iter().zip(ids).enumerate() {
            let (mut call, mut result) = self.action(id, call, output, tools);
            overwrite(&mut call, "index", position.into());
            if position + 1 < turn.actions.len() {
                self.markers.remove(&mut call);
                self.markers.remove(&mut result);
            }
            calls.push(call);
            results.push(result);
        }
        let reasoning = turn.reasoning.and_then(|saved| saved.as_object()?.values().next());
        let mut answer = self.examples.answer.clone();
        let mut text = self.examples.text.clone();
        text["text"] = turn.text.into();
        if self.api == Api::Messages {
            let thoughts = reasoning.into_iter().flat_map(list).map(|entry| entry["item"].clone());
            answer["content"] =
                thoughts.chain((!turn.text.is_empty()).then_some(text)).chain(calls).collect();
            return Some(vec![answer, json!({ "role": "user", "content": results })]);
        }
        if let Some(reasoning) = reasoning {
            let thought = THOUGHT_FIELDS.iter().find_map(|&field| reasoning.get(field))?;
            for field in THOUGHT_FIELDS {
                let is_usual = self.thought_fields.is_empty() && reasoning.get(field).is_some();
                if is_usual || self.thought_fields.contains(&field) {
                    answer[field] = thought.clone();
                }
            }
        }
        let content = match answer["content"].is_array() {
            _ if turn.text.is_empty() => self.no_text.clone(),
            true => Some(json!([text])),
            false => Some(text["text"].take()),
        };
        let fields = answer.as_object_mut()?;
        fields.remove("content");
        fields.extend(content.map(|content| ("content".into(), content)));
        fields.insert("tool_calls".into(), calls.into());
        Some([answer].into_iter().chain(results).collect())
    }

    /// Fills in the examples of a call and of its result.
    fn action(&self, id: &str, call: &Call, output: &str, tools: Raw<'_>) -> (Value, Value) {
        let (mut entry, mut result) = (self.examples.call.clone(), self.examples.result.clone());
        match result["content"].get_mut(0) {
            Some(part) => part["text"] = output.into(),
            None => result["content"] = output.into(),
        }
        overwrite(&mut result, "name", call.name().into());
        entry["id"] = id.into();
        if self.api == Api::Messages {
            (entry["name"], entry["input"]) = (call.name().into(), call.arguments().clone());
            result["tool_use_id"] = id.into();
        } else {
            let function = &mut entry["function"];
            function["name"] = call.name().into();
            function["arguments"] = self.spelling.arguments(call, tools).into();
            overwrite(function, "parsed_arguments", call.arguments().clone());
            result["tool_call_id"] = id.into();
        }
        (entry, result)
    }
}

/// Returns whether an answer has reasoning. A Responses answer saves its phases in the same place.
fn has_reasoning(answer: &Answer) -> bool {
    answer.reasoning.as_ref().is_some_and(|saved| match saved[Api::Responses.name()].as_array() {
        Some(entries) => entries.iter().any(|entry| entry.get("item").is_some()),
        None => true,
    })
}
