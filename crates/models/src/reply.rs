//! Events in, progress and an answer out. Neither this file nor an API's parser does any I/O.

use runahead_trajectory::Call;
use serde_json::Value;

use crate::calls::PartialCall;
use crate::failure::Failure;
use crate::prompt::is_blank;
use crate::{Answer, Api, Progress, Stop, Usage, chat, messages, responses};

pub(crate) type Listener<'a> = &'a mut (dyn FnMut(Progress<'_>) + Send);

/// What an event means for the one who waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pulse {
    /// A ping, or something unknown. It does not show that the model is working.
    Idle,
    Content,
    End,
}

/// One API's reading of events. They stay untyped, since servers omit and retype fields freely.
pub(crate) trait Parse: Send {
    fn event(&mut self, event: &Value, reply: &mut Reply<'_>) -> Result<Pulse, Failure>;

    /// Reads an answer that was not streamed.
    fn whole(&mut self, body: &Value, reply: &mut Reply<'_>) -> Result<(), Failure>;

    fn reasoning(&self) -> Option<Value>;
}

/// The part of an answer that all APIs have in common, as far as it has arrived.
pub(crate) struct Reply<'a> {
    listener: Listener<'a>,
    text: String,
    announced: Vec<Call>,
    pub(crate) calls: Vec<PartialCall>,
    pub(crate) refused: bool,
    /// Set only when the stream may end. Without it there is no answer.
    pub(crate) stop: Option<Stop>,
    pub(crate) usage: Option<Usage>,
    pub(crate) least_token_chance: Option<f64>,
}

impl Reply<'_> {
    pub(crate) fn say(&mut self, piece: &str) {
        self.text.push_str(piece);
        self.think(piece);
    }

    pub(crate) fn refuse(&mut self, piece: &str) {
        self.refused |= !piece.is_empty();
        self.say(piece);
    }

    pub(crate) fn think(&mut self, piece: &str) {
        if !piece.is_empty() {
            (self.listener)(Progress::Text(piece));
        }
    }

    pub(crate) fn call(&mut self, index: u64) -> Option<&mut PartialCall> {
        self.calls.iter_mut().rfind(|call| call.index == Some(index))
    }

    /// How many parts this turn has so far, when sent back as one text and then its calls.
    pub(crate) fn parts(&self) -> usize {
        usize::from(!is_blank(&self.text)) + self.calls.len()
    }

    /// Stops at the first unfinished call, since those after it may depend on its effects.
    fn announce(&mut self) {
        let ready =
            self.calls.iter().take_while(|call| call.is_complete() && !call.name.is_empty());
        if ready.clone().count() != self.announced.len() {
            self.announced = ready.map(PartialCall::to_call).collect();
            (self.listener)(Progress::Calls(&self.announced));
        }
    }
}

/// Reads one answer.
pub(crate) struct Reader<'a> {
    parser: Box<dyn Parse>,
    reply: Reply<'a>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(api: Api, listener: Listener<'a>) -> Self {
        let parser: Box<dyn Parse> = match api {
            Api::Chat => Box::<chat::Parser>::default(),
            Api::Responses => Box::<responses::Parser>::default(),
            Api::Messages => Box::<messages::Parser>::default(),
        };
        let reply = Reply {
            listener,
            text: String::new(),
            announced: Vec::new(),
            calls: Vec::new(),
            refused: false,
            stop: None,
            usage: None,
            least_token_chance: None,
        };
        Self { parser, reply }
    }

    /// Reads one server-sent event.
    pub(crate) fn event(&mut self, name: Option<&str>, data: &str) -> Result<Pulse, Failure> {
        let data = data.trim();
        if name == Some("error") {
            return Err(Failure::reported(None, data.as_bytes()));
        }
        if !data.starts_with('{') {
            return Ok(if data == "[DONE]" { Pulse::End } else { Pulse::Idle });
        }
        let pulse = self.parser.event(&decode(data.as_bytes())?, &mut self.reply)?;
        self.reply.announce();
        Ok(pulse)
    }

    pub(crate) fn whole(mut self, body: &[u8]) -> Result<Answer, Failure> {
        self.parser.whole(&decode(body)?, &mut self.reply)?;
        if self.reply.stop.is_none() {
            let body = String::from_utf8_lossy(body);
            return Err(Failure::lasting(format!(
                "not an answer of this API; check the base URL: {body}"
            )));
        }
        self.finish()
    }

    pub(crate) fn finish(self) -> Result<Answer, Failure> {
        let mut reply = self.reply;
        let stop =
            reply.stop.ok_or_else(|| Failure::passing("the stream ended before the answer did"))?;
        if reply.calls.iter().any(|call| call.name.is_empty()) {
            return Err(Failure::passing("the server sent a tool call without a name"));
        }
        reply.calls.iter_mut().for_each(PartialCall::close);
        reply.announce();
        let mut calls = Vec::from_iter(reply.calls.iter().map(PartialCall::to_call));
        // Cut off before its first argument, a call would pass for one that has none.
        if let Some(last) =
            calls.last_mut().filter(|it| stop == Stop::Length && it.arguments_text() == "{}")
        {
            *last = Call::new(last.name(), "".into());
        }
        Ok(Answer {
            calls,
            text: reply.text,
            reasoning: self.parser.reasoning(),
            stop: if reply.refused { Stop::Refusal } else { stop },
            usage: reply.usage,
            least_token_chance: reply.least_token_chance,
        })
    }
}

/// Parses an event or a body. Any of them may be an error in spite of the status 200.
fn decode(json: &[u8]) -> Result<Value, Failure> {
    let value: Value = serde_json::from_slice(json).map_err(|error| {
        Failure::passing(format!("not valid JSON ({error}): {}", String::from_utf8_lossy(json)))
    })?;
    let failed =
        has_content(&value["error"]) || value["type"] == "error" || value["object"] == "error";
    if failed || value[0]["error"].is_object() {
        return Err(Failure::reported(None, json));
    }
    Ok(value)
}

/// A string field, which is empty if it is absent or of another type.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array field, which is empty if it is absent or of another type.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether there is a non-empty string anywhere in `value`.
pub(crate) fn has_content(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_content),
        Value::Array(items) => items.iter().any(has_content),
        other => !text(other).is_empty(),
    }
}

/// Appends to a string field, which need not exist yet.
pub(crate) fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}

/// Usage in the shape of OpenAI's APIs, which differ only in the words for the two directions.
pub(crate) fn openai_usage(usage: &Value, input: &str, output: &str) -> Option<Usage> {
    let cached = usage[format!("{input}_details")]["cached_tokens"].as_u64();
    Some(Usage {
        prompt_tokens: usage[input].as_u64()?,
        // The second name is DeepSeek's.
        cached_tokens: cached.or(usage["prompt_cache_hit_tokens"].as_u64()).unwrap_or(0),
        completion_tokens: usage[output].as_u64().unwrap_or(0),
    })
}
