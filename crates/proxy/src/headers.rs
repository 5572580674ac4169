//! Sorts a client's headers into those of one request, of one session, and of the client itself.

use axum::http::HeaderMap;
use blake3::{Hash, Hasher};
use runahead_wire::Api;

use crate::fields::is_among;

/// These headers differ from request to request, and change no answer.
const PER_REQUEST_HEADERS: &str = "baggage date idempotency-key sentry-trace traceparent tracestate \
    x-client-request-id x-correlation-id x-request-id x-stainless-retry-count";

/// A header with one of these words in its name is about one session.
const SESSION_WORDS: &str = "affinity chat conv conversation interaction run session sessionid \
    task thread trace turn window";

/// A header with one of these in its name may say who the client is, whatever else the name holds.
const IDENTITY_PARTS: [&str; 12] = [
    "account",
    "auth",
    "cookie",
    "credential",
    "jwt",
    "key",
    "org",
    "password",
    "secret",
    "tenant",
    "token",
    "user",
];

/// Returns the headers that an early request carries, and that the real one must match.
pub(crate) fn lasting(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| !is_among(name.as_str(), PER_REQUEST_HEADERS));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Returns the digest that identifies a client. Headers about a session are left out, or each
/// conversation would have to learn afresh.
pub(crate) fn tenant(api: Api, url: &str, headers: &HeaderMap) -> Hash {
    let mut sorted =
        Vec::from_iter(headers.iter().filter(|(name, _)| !names_session(name.as_str())));
    sorted.sort_by_key(|(name, _)| name.as_str());
    let (_, query) = url.split_once('?').unwrap_or_default();
    let mut hasher = Hasher::new();
    hasher.update(&[api as u8]).update(query.as_bytes());
    for (name, value) in sorted {
        hasher.update(b"\n").update(name.as_ref()).update(b":").update(value.as_bytes());
    }
    hasher.finalize()
}

fn names_session(name: &str) -> bool {
    name.split(['-', '_', '.']).any(|word| is_among(word, SESSION_WORDS))
        && !IDENTITY_PARTS.iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderName, HeaderValue};

    use super::*;

    #[test]
    fn a_new_session_is_the_same_client_and_a_new_credential_is_not() {
        let is_same_client = |name: &'static str| {
            let [one, other] = ["1", "2"].map(|value| {
                let header = (HeaderName::from_static(name), HeaderValue::from_static(value));
                tenant(Api::Chat, "/", &HeaderMap::from_iter([header]))
            });
            one == other
        };
        let sessions = "session_id x-session-affinity x-claude-code-session-id x-opencode-session \
            x-codex-turn-metadata x-codex-window-id x-grok-conv-id x-conversation-id";
        sessions.split(' ').for_each(|name| assert!(is_same_client(name), "{name}"));
        let identities = "authorization x-session-token x-chat-user-id openai-project x-unheard-of";
        identities.split(' ').for_each(|name| assert!(!is_same_client(name), "{name}"));
    }
}
