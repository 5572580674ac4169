//! Parses the body of a response, whole or streamed, into progress reports and an answer.

use serde_json::{Value, json};

use crate::partial::{Activity, Parse, PartialAnswer, PartialCall};
use crate::value::has_content;
use crate::{Answer, Api, Call, Failure, Progress, Stop, sse};

/// Returns whether a body that starts with `chunk` is a stream, or `None` if the chunk is blank.
/// Servers mislabel both forms, so the first byte decides and the content type does not.
pub fn is_stream(chunk: &[u8]) -> Option<bool> {
    chunk.trim_ascii_start().first().map(|first| !matches!(first, b'{' | b'['))
}

/// Reads one answer.
pub struct Reader<'a> {
    api: Api,
    events: sse::Decoder,
    parser: Box<dyn Parse>,
    answer: PartialAnswer<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(api: Api) -> Self {
        Self { api, events: Default::default(), parser: api.parser(), answer: Default::default() }
    }

    /// Reports text and complete calls to `listener` as they arrive.
    pub fn with_progress(mut self, listener: impl FnMut(Progress<'_>) + Send + 'a) -> Self {
        self.answer.listener = Some(Box::new(listener));
        self
    }

    /// Reads the next bytes of a stream. It ignores whatever follows the end of the answer.
    pub fn feed(&mut self, mut chunk: &[u8]) -> Result<Activity, Failure> {
        let mut activity = Activity::Idle;
        while activity != Activity::End
            && let Some(event) = self.events.next(&mut chunk)
        {
            activity = activity.max(self.event(&event)?);
        }
        Ok(activity)
    }

    /// Reads one line of a stream as a whole event. A relay uses this to learn that the answer has
    /// ended before it passes that line on, whether or not a blank line follows.
    pub fn feed_line(&mut self, line: &str) -> Result<Activity, Failure> {
        Ok(self.feed(line.as_bytes())?.max(self.feed(b"\n\n")?))
    }

    fn event(&mut self, event: &sse::Event) -> Result<Activity, Failure> {
        let malformed = |error| format!("the stream is malformed: utf8 parse error: {error}");
        let data =
            str::from_utf8(&event.data).map_err(malformed).map_err(Failure::transient)?.trim();
        if event.is_error {
            return Err(Failure::reported(None, data.as_bytes()));
        }
        if !data.starts_with('{') {
            return Ok(if data == "[DONE]" { Activity::End } else { Activity::Idle });
        }
        let activity = self.parser.event(&decode(data.as_bytes())?, &mut self.answer)?;
        self.answer.report_calls();
        Ok(activity)
    }

    /// Reads an answer that was not streamed.
    pub fn whole(mut self, body: &[u8]) -> Result<Answer, Failure> {
        self.parser.whole(&decode(body)?, &mut self.answer)?;
        if self.answer.stop.is_none() {
            let body = String::from_utf8_lossy(body);
            return Err(Failure::permanent(format!(
                "not an answer of this API; check the base URL: {body}"
            )));
        }
        self.finish()
    }

    /// Returns the answer of a stream, or fails if the stream lacks its proper end.
    pub fn finish(self) -> Result<Answer, Failure> {
        let mut answer = self.answer;
        let stop = answer
            .stop
            .ok_or_else(|| Failure::transient("the stream ended before the answer did"))?;
        if answer.calls.iter().any(|call| call.name.is_empty()) {
            return Err(Failure::transient("the server sent a tool call without a name"));
        }
        answer.calls.iter_mut().for_each(PartialCall::close);
        answer.report_calls();
        let mut calls = Vec::from_iter(answer.calls.iter().map(PartialCall::to_call));
        // A call that was cut off before its first argument would pass for one that has none.
        if let Some(last) =
            calls.last_mut().filter(|call| stop == Stop::Length && call.arguments_text() == "{}")
        {
            *last = Call::new(last.name(), "".into());
        }
        let reasoning = self.parser.reasoning(answer.reasoning);
        Ok(Answer {
            calls,
            call_ids: Vec::new(),
            text: answer.text,
            reasoning: reasoning.map(|saved| json!({ self.api.name(): saved })),
            stop: if answer.refused { Stop::Refusal } else { stop },
            usage: answer.usage,
            least_token_chance: answer.least_token_chance,
        })
    }
}

/// Parses an event or a body. Any of them may be an error in spite of the status 200.
fn decode(json: &[u8]) -> Result<Value, Failure> {
    let value: Value = serde_json::from_slice(json).map_err(|error| {
        Failure::transient(format!("not valid JSON ({error}): {}", String::from_utf8_lossy(json)))
    })?;
    let failed =
        has_content(&value["error"]) || value["type"] == "error" || value["object"] == "error";
    if failed || value[0]["error"].is_object() {
        return Err(Failure::reported(None, json));
    }
    Ok(value)
}
