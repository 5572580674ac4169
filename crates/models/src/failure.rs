//! Sorts what went wrong by what the caller can do about it.

use std::time::Duration;

use serde_json::Value;

use crate::Error;

/// Codes and phrases for a prompt that does not fit, in lower case.
const OVERFLOW: [&str; 11] = [
    // OpenAI; vLLM and OpenRouter use the second too.
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context window",
    // Anthropic
    "prompt is too long",
    "exceed context limit",
    // vLLM
    "maximum model length",
    "model's context length",
    // llama.cpp
    "exceed_context_size_error",
    "exceeds the available context size",
    "context size has been exceeded",
    // Gemini
    "exceeds the maximum number of tokens allowed",
];

/// Codes for an account that has run out. Gemini words a passing limit as OpenAI words this one,
/// so the message cannot tell.
const EXHAUSTED: [&str; 3] = ["insufficient_quota", "billing", "spend_limit"];

/// The status that an error inside a stream would have had, by a part of its code or type.
const STATUSES: [(&str, u16); 12] = [
    ("rate_limit", 429),
    ("overloaded", 529),
    ("timeout", 408),
    ("invalid", 400),
    ("badrequest", 400),
    ("policy", 400),
    ("mismatch", 400),
    ("image", 400),
    ("authentication", 401),
    ("permission", 403),
    ("not_found", 404),
    ("too_large", 413),
];

/// One attempt's error. Its message may still hold secrets.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{error}")]
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// Whether the same request may succeed later.
    pub(crate) passing: bool,
    pub(crate) retry_after: Option<Duration>,
}

impl Failure {
    fn new(error: Error, passing: bool) -> Self {
        Self { error, passing, retry_after: None }
    }

    pub(crate) fn passing(message: impl Into<String>) -> Self {
        Self::new(Error::Failed(message.into()), true)
    }

    pub(crate) fn lasting(message: impl Into<String>) -> Self {
        Self::new(Error::Failed(message.into()), false)
    }

    pub(crate) fn stalled(awaited: &str, stall: Duration) -> Self {
        Self::new(Error::TimedOut(format!("no {awaited} for {stall:?}")), true)
    }

    /// An error in the server's words. `status` is absent if it came after a status of success.
    pub(crate) fn reported(status: Option<u16>, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        // Gemini wraps the error in an array, and vLLM may not wrap it at all.
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").filter(|error| !error.is_null()).unwrap_or(outer);
        let said = match error["message"].as_str().or(error.as_str()) {
            Some(message) => message.to_owned(),
            None if json.is_null() => String::from_utf8_lossy(body).trim().to_owned(),
            None => error.to_string(),
        };
        // OpenRouter's own message says only that the provider failed.
        let said = match error["metadata"]["raw"].as_str() {
            Some(raw) => format!("{said}: {raw}"),
            None => said,
        };
        let labels = format!("{} {}", error["code"], error["type"]).to_lowercase();
        let words = format!("{labels} {}", said.to_lowercase());
        let message = match status {
            Some(status) => format!("HTTP {status}: {said}"),
            None => said,
        };

        if EXHAUSTED.iter().any(|code| labels.contains(code)) {
            return Self::lasting(message);
        }
        let status = status.unwrap_or_else(|| implied_status(&error["code"], &labels));
        if status != 429 && OVERFLOW.iter().any(|phrase| words.contains(phrase)) {
            return Self::new(Error::ContextExceeded(message), false);
        }
        if matches!(status, 429 | 529) || (status >= 500 && words.contains("overloaded")) {
            return Self::new(Error::RateLimited { retry_after: None, message }, true);
        }
        match status {
            408 | 504 => Self::new(Error::TimedOut(message), true),
            409 | 500.. => Self::passing(message),
            300..400 => {
                Self::lasting(format!("{message} (redirects are not followed; check the base URL)"))
            }
            _ => Self::lasting(message),
        }
    }

    pub(crate) fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        self.retry_after = wait;
        if let Error::RateLimited { retry_after, .. } = &mut self.error {
            *retry_after = wait;
        }
        self
    }
}

fn implied_status(code: &Value, labels: &str) -> u16 {
    let number = code.to_string().trim_matches('"').parse().ok();
    let named =
        || STATUSES.iter().find(|(part, _)| labels.contains(part)).map(|&(_, status)| status);
    // The server had accepted the request, so an error of unknown kind is more likely its own.
    number.filter(|status| (400..600).contains(status)).or_else(named).unwrap_or(500)
}
