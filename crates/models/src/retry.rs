//! Decides how long to wait before another attempt.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;

/// No wait is longer than this, whatever the server asks for.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Returns one wait for each retry. Jitter lengthens a wait by up to as much again.
pub(crate) fn backoff(retries: u32) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(500))
        .with_max_delay(LONGEST_WAIT / 2)
        .with_max_times(retries as usize)
        .with_jitter()
        .build()
}

/// Returns the wait that the server asks for.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name: &str, per_second: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date = |name: &str| DateTimeParser::new().parse_timestamp(header(name)?).ok();
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(|| {
        // The server's own clock is used if the server states it, since ours may differ.
        let now = date("date").unwrap_or_else(Timestamp::now);
        Some(date("retry-after")?.duration_since(now).try_into().unwrap_or_default())
    })
}
