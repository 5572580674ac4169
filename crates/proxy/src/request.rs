//! A request that lookahead can follow, and when two of them are the same.

use std::ops::Range;

use axum::http::{HeaderMap, HeaderName};
use blake3::{Hash, Hasher};
use runahead_models::Api;
use serde_json::Value;

use crate::json::Raw;
use crate::messages::{Place, place};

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

/// They differ from request to request, and change no answer.
const PASSING_HEADERS: &str = "baggage date idempotency-key sentry-trace traceparent tracestate \
    x-client-request-id x-correlation-id x-request-id x-stainless-retry-count";

/// A request with more is only forwarded.
const MOST_MESSAGES: usize = 10_000;

pub(crate) struct Request {
    pub(crate) api: Api,
    pub(crate) url: String,
    /// Those that matter.
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
    pub(crate) model: Option<String>,
    /// Where in the body the tools stand, and each message. There is at least one.
    pub(crate) tools: Range<usize>,
    pub(crate) messages: Vec<Range<usize>>,
    /// A digest of who asks: of the API, the query and the headers, and so of the credentials.
    pub(crate) tenant: Hash,
    /// A digest of the URL and of all fields but the messages.
    pub(crate) parameters: Hash,
    pub(crate) place: Place,
}

impl Request {
    pub(crate) fn api_of(url: &str) -> Option<Api> {
        let path = url.split('?').next().unwrap_or(url);
        let apis = [("/chat/completions", Api::Chat), ("/v1/messages", Api::Messages)];
        apis.into_iter().find(|it| path.ends_with(it.0)).map(|it| it.1)
    }

    /// `None` if it offers the model no tools, or may do more at the provider than get an answer.
    pub(crate) fn parse(api: Api, url: &str, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let body = str::from_utf8(body).ok()?;
        let fields = Raw(body).fields();
        let field = |name: &str| fields.iter().rfind(|it| it.0 == name).map(|it| it.1);
        let tools = field("tools").filter(|it| it.0.contains('{'))?;
        if !fields.iter().all(|(name, value)| is_harmless(api, name, *value)) {
            return None;
        }
        let messages = Some(field("messages")?.items())
            .filter(|it| (1..=MOST_MESSAGES).contains(&it.len()))?;
        let mut parameters = Hasher::new();
        parameters.update(url.as_bytes());
        for (name, value) in fields.iter().filter(|it| it.0 != "messages") {
            parameters.update(name.as_bytes()).update(value.0.as_bytes());
        }
        let is_passing = |name: &HeaderName| is_among(name.as_str(), PASSING_HEADERS);
        let kept = headers.iter().filter(|it| !is_passing(it.0));
        let headers: HeaderMap = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        Some(Self {
            api,
            url: url.into(),
            body: body.into(),
            model: field("model").and_then(Raw::string),
            tools: tools.span_in(body),
            tenant: tenant(api, url, &headers),
            parameters: parameters.finalize(),
            place: place(messages.iter().rev().map(|it| it.value())),
            messages: messages.iter().map(|it| it.span_in(body)).collect(),
            headers,
        })
    }

    /// Whether an answer to this is an answer to the other. Nothing else lets a client have an
    /// early one.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.place == other.place
            && self.url == other.url
            && self.headers == other.headers
            && Raw(&self.body).is_same(Raw(&other.body))
    }

    pub(crate) fn message(&self, index: usize) -> Raw<'_> {
        Raw(&self.body[self.messages[index].clone()])
    }

    pub(crate) fn messages_from(&self, first: usize) -> impl Iterator<Item = Value> {
        (first..self.messages.len()).map(|index| self.message(index).value())
    }

    pub(crate) fn is_answer(&self, index: usize) -> bool {
        self.message(index).get("role").0 == "\"assistant\""
    }

    pub(crate) fn last_answer(&self) -> Option<usize> {
        (0..self.messages.len()).rfind(|&index| self.is_answer(index))
    }

    /// That of a request with only the messages before this one.
    pub(crate) fn place_before(&self, index: usize) -> Place {
        place((0..index).rev().map(|index| self.message(index).value()))
    }
}

fn is_among(name: &str, names: &str) -> bool {
    names.split_ascii_whitespace().any(|it| it == name)
}

fn is_harmless(api: Api, name: &str, value: Raw<'_>) -> bool {
    let is_the_clients = |tool: Raw<'_>| {
        let fields = tool.fields();
        let mut kinds = fields.iter().filter(|it| it.0 == "type").map(|it| it.1.0);
        kinds.all(|kind| matches!(kind, "\"function\"" | "\"custom\"" | "null"))
            && fields.iter().any(|(name, _)| match api {
                Api::Messages => name == "input_schema",
                _ => name == "function" || name == "custom",
            })
    };
    match name {
        _ if value.0 == "null" => true,
        "store" => value.0 == "false",
        "n" => value.0 == "1",
        "model" => {
            let model = value.string().unwrap_or_default().to_lowercase();
            !ACTING_MODELS.iter().any(|it| model.contains(it))
        }
        "tools" => value.0.starts_with('[') && value.items().into_iter().all(is_the_clients),
        _ => is_among(name, HARMLESS_FIELDS),
    }
}

fn tenant(api: Api, url: &str, headers: &HeaderMap) -> Hash {
    // With such a header, each conversation would have to learn afresh.
    let names_a_session =
        |name: &str| ["session-id", "session_id", "thread-id"].iter().any(|it| name.ends_with(it));
    let mut sorted = Vec::from_iter(headers.iter().filter(|it| !names_a_session(it.0.as_str())));
    sorted.sort_by_key(|it| it.0.as_str());
    let mut hasher = Hasher::new();
    hasher.update(&[api as u8]).update(url.split_once('?').unwrap_or_default().1.as_bytes());
    for (name, value) in sorted {
        hasher.update(b"\n").update(name.as_ref()).update(b":").update(value.as_bytes());
    }
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    fn request(url: &str, headers: &[(&'static str, &'static str)], seed: u8) -> Request {
        let headers = headers
            .iter()
            .map(|&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
        let body = format!(r#"{{"tools":[{{"function":{{}}}}],"messages":[{{}}],"seed":{seed}}}"#);
        Request::parse(Api::Chat, url, &headers.collect(), body.as_bytes()).unwrap()
    }

    #[test]
    fn the_url_the_body_and_all_but_passing_headers_must_agree() {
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
