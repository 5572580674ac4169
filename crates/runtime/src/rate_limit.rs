//! Says how long lookahead pauses when a provider limits the rate of requests.

use std::time::Duration;

/// Returns the wait that the provider names, up to an hour, plus a margin of ten seconds.
pub fn pause_after_rate_limit(named_wait: Duration) -> Duration {
    named_wait.min(Duration::from_secs(3600)) + Duration::from_secs(10)
}
