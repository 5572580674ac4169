//! Decides which requests lookahead can follow, and when two of them are the same.

use std::sync::Arc;

use axum::http::HeaderMap;
use blake3::{Hash, Hasher};
use runahead_trajectory::{Action, Observation, Speaker, Turn};
use runahead_wire::{Api, AppendedTurn, MessageFormat, Raw, RequestBody, history};
use serde_json::Value;

/// None of these fields makes a provider do more than answer. A request with any other is only forwarded.
const HARMLESS_FIELDS: &str = "cache_control chat_template_kwargs context_management \
    frequency_penalty include_reasoning inference_geo logit_bias logprobs max_completion_tokens \
    max_tokens messages metadata min_p output_config output_format parallel_tool_calls prediction \
    presence_penalty prompt_cache_key prompt_cache_retention provider reasoning reasoning_effort \
    repetition_penalty response_format safety_identifier seed service_tier speed stop \
    stop_sequences stream stream_options system temperature thinking tool_choice top_k \
    top_logprobs top_p usage user verbosity";

/// A model with one of these in its name uses tools of its provider's, unasked.
const ACTING_MODELS: [&str; 4] = ["search", ":online", "sonar", "compound"];

/// These headers differ from request to request, and change no answer.
const PER_REQUEST_HEADERS: &str = "baggage date idempotency-key sentry-trace traceparent tracestate \
    x-client-request-id x-correlation-id x-request-id x-stainless-retry-count";

pub(crate) struct Request {
    pub(crate) api: Api,
    pub(crate) url: String,
    /// The client's headers, without the [`PER_REQUEST_HEADERS`].
    pub(crate) headers: HeaderMap,
    pub(crate) body: RequestBody,
    /// Identifies the client. It is a digest of the API, the query and the headers, and so of the
    /// credentials.
    pub(crate) tenant: Hash,
}

impl Request {
    /// Returns the API that a URL belongs to, if it asks a model for an answer.
    pub(crate) fn api_of(url: &str) -> Option<Api> {
        let path = url.split('?').next().unwrap_or(url);
        let apis = [
            ("/chat/completions", Api::Chat),
            ("/responses", Api::Responses),
            ("/v1/messages", Api::Messages),
        ];
        apis.into_iter().find_map(|(route, api)| path.ends_with(route).then_some(api))
    }

    /// Returns `None` if the request offers the model no tools, or may do more at the provider than
    /// get an answer.
    pub(crate) fn parse(api: Api, url: &str, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let body = RequestBody::parse(body, |name, value| is_harmless(api, name, value))?;
        let kept = headers.iter().filter(|(name, _)| !is_among(name.as_str(), PER_REQUEST_HEADERS));
        let headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        Some(Self { api, url: url.into(), tenant: tenant(api, url, &headers), headers, body })
    }

    /// Returns whether an answer to this request is also an answer to `other`. This is the only
    /// test that lets a client have an early answer.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.body.prefix == other.body.prefix
            && self.url == other.url
            && self.headers == other.headers
            && Raw::new(&self.body.text).is_same(Raw::new(&other.body.text))
    }

    /// Returns the request that the client would send after these turns.
    pub(crate) fn continued(&self, format: &MessageFormat, turns: &[Arc<Turn>]) -> Option<Self> {
        let turns = turns.iter().map(|turn| AppendedTurn {
            text: &turn.text,
            reasoning: turn.reasoning.as_deref(),
            actions: Vec::from_iter(turn.actions.iter().map(|Action { call, result, .. }| {
                (call, result.as_ref().map_or("", |result| &result.content))
            })),
        });
        let body = format.append(&self.body, &Vec::from_iter(turns))?;
        Self::parse(self.api, &self.url, &self.headers, body.as_bytes())
    }

    /// Returns the turns in the messages from the index `first` on.
    pub(crate) fn turns_from(&self, first: usize) -> Vec<Turn> {
        let (mut turns, mut ids): (Vec<Turn>, Vec<Value>) = Default::default();
        for message in self.body.messages_from(first) {
            for (id, result) in history::results(&message) {
                let actions = turns.last_mut().into_iter().flat_map(|turn| &mut turn.actions);
                let mut open = actions.zip(&ids).filter(|(action, _)| action.result.is_none());
                if let Some((action, _)) = open.find(|(_, call_id)| *call_id == id) {
                    let content = history::text(&result["content"]).into();
                    action.result = Some(Observation { content, exit_code: None });
                }
            }
            let turn = Turn { text: history::text(&message["content"]), ..Turn::default() };
            match message["role"].as_str() {
                Some("assistant") => {
                    ids = history::calls(&message).map(|entry| entry["id"].clone()).collect();
                    let calls = history::calls(&message).map(history::call);
                    let actions = calls.map(|call| Action::new(call, None)).collect();
                    let reasoning = Turn::unstored_reasoning(history::has_reasoning(&message));
                    turns.push(Turn { reasoning, actions, ..turn });
                }
                Some("tool") => {}
                _ if turn.text.is_empty() => {}
                Some("user") => turns.push(Turn { speaker: Speaker::User, ..turn }),
                _ => turns.push(Turn { speaker: Speaker::System, ..turn }),
            }
        }
        turns
    }
}

fn is_among(name: &str, names: &str) -> bool {
    names.split_ascii_whitespace().any(|known| known == name)
}

fn is_harmless(api: Api, name: &str, value: Raw<'_>) -> bool {
    let is_client_tool = |tool: Raw<'_>| {
        let fields = tool.fields();
        let mut kinds = fields.iter().filter(|(name, _)| name == "type");
        kinds.all(|(_, kind)| matches!(kind.text, "\"function\"" | "\"custom\"" | "null"))
            && fields.iter().any(|(name, _)| match api {
                Api::Messages => name == "input_schema",
                _ => name == "function" || name == "custom",
            })
    };
    match name {
        _ if value.text == "null" => true,
        "store" => value.text == "false",
        "n" => value.text == "1",
        "model" => {
            let model = value.string().unwrap_or_default().to_lowercase();
            !ACTING_MODELS.iter().any(|part| model.contains(part))
        }
        "tools" => value.text.starts_with('[') && value.items().into_iter().all(is_client_tool),
        _ => is_among(name, HARMLESS_FIELDS),
    }
}

fn tenant(api: Api, url: &str, headers: &HeaderMap) -> Hash {
    // A header that names a session is left out, or each conversation would have to learn afresh.
    let names_a_session = |name: &str| {
        ["session-id", "session_id", "thread-id"].iter().any(|end| name.ends_with(end))
    };
    let mut sorted =
        Vec::from_iter(headers.iter().filter(|(name, _)| !names_a_session(name.as_str())));
    sorted.sort_by_key(|(name, _)| name.as_str());
    let (_, query) = url.split_once('?').unwrap_or_default();
    let mut hasher = Hasher::new();
    hasher.update(&[api as u8]).update(query.as_bytes());
    for (name, value) in sorted {
        hasher.update(b"\n").update(name.as_ref()).update(b":").update(value.as_bytes());
    }
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderName, HeaderValue};

    use super::*;

    fn request(url: &str, headers: &[(&'static str, &'static str)], seed: u8) -> Request {
        let headers = headers
            .iter()
            .map(|&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
        let body = format!(r#"{{"tools":[{{"function":{{}}}}],"messages":[{{}}],"seed":{seed}}}"#);
        Request::parse(Api::Chat, url, &headers.collect(), body.as_bytes()).unwrap()
    }

    #[test]
    fn the_url_the_body_and_all_but_per_request_headers_must_agree() {
        let (key, other_key) = (("authorization", "a"), ("authorization", "b"));
        let early = request("/a", &[key], 0);
        assert!(early.is_same(&request("/a", &[("x-request-id", "7"), key], 0)));
        for other in [
            request("/b", &[key], 0),
            request("/a?b", &[key], 0),
            request("/a", &[key], 1),
            request("/a", &[], 0),
            request("/a", &[other_key], 0),
            request("/a", &[key, other_key], 0),
            request("/a", &[key, ("x-session-id", "1")], 0),
        ] {
            assert!(!early.is_same(&other));
        }
    }
}
