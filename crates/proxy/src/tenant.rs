//! What is known of one client under one set of credentials. Nothing of it reaches another.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use blake3::Hash;

use crate::echo::Echo;
use crate::lock;
use crate::request::Request;

const MOST_TENANTS: usize = 1024;

/// A lookahead pays if it saves this share of a latency, on average.
pub(crate) const LEAST_GAIN: f64 = 0.1;
/// The latencies that may be owed before guessing pauses.
const BENEFIT_OF_DOUBT: f64 = 3.0;
/// With each lookahead, so that the last fifty or so decide.
const FADING: f64 = 0.98;

/// How long lookahead rests after a rate limit, beyond the wait that the provider names.
const REST: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub(crate) struct Tenant {
    /// As its latest conversation learned it.
    pub(crate) echo: Echo,
    /// The latencies that its lookaheads have saved, less what they had to.
    balance: f64,
    rests_until: Instant,
}

impl Tenant {
    pub(crate) fn guessing_pays(&self) -> bool {
        self.balance + BENEFIT_OF_DOUBT > 0.0
    }

    /// A lookahead counts whether it is sent or not. So a pause costs nothing, and ends as soon as
    /// guesses would have come true.
    pub(crate) fn note_lookahead(&mut self) {
        self.balance = self.balance * FADING - LEAST_GAIN;
    }

    /// One that is used has cost no extra request.
    pub(crate) fn note_hit(&mut self, share_of_latency: f64) {
        self.balance += LEAST_GAIN + share_of_latency;
    }

    pub(crate) fn note_rate_limit(&mut self, wait: Duration) {
        self.rests_until = self.rests_until.max(Instant::now() + wait.min(LONGEST_WAIT) + REST);
    }

    pub(crate) fn rest(&self) -> Option<Duration> {
        self.rests_until.checked_duration_since(Instant::now())
    }
}

/// The longest unseen first.
#[derive(Default)]
pub(crate) struct Tenants(Mutex<VecDeque<(Hash, Arc<Mutex<Tenant>>)>>);

impl Tenants {
    pub(crate) fn of(&self, request: &Request) -> Arc<Mutex<Tenant>> {
        let new = || Tenant { echo: Echo::new(request), balance: 0.0, rests_until: Instant::now() };
        let mut all = lock(&self.0);
        let known = all.iter().position(|it| it.0 == request.tenant).and_then(|it| all.remove(it));
        let tenant = known.map_or_else(|| Arc::new(Mutex::new(new())), |it| it.1);
        if all.len() == MOST_TENANTS {
            all.pop_front();
        }
        all.push_back((request.tenant, tenant.clone()));
        tenant
    }
}
