//! How a session's time passes.

use std::time::{Duration, Instant};

pub trait Clock {
    /// Time since the clock was made.
    fn now(&self) -> Duration;

    /// Lets up to `idle` pass, in which nothing can happen. At least `rest` of it passes for real,
    /// where it is that long. Returns false if this clock skips nothing.
    fn skip(&mut self, idle: Duration, rest: Duration) -> bool;

    /// Takes the time since `then` off the clock.
    fn rewind(&mut self, then: Duration);
}

/// Waits out every latency.
pub struct RealClock {
    started: Instant,
    taken_off: Duration,
}

impl Default for RealClock {
    fn default() -> Self {
        Self { started: Instant::now(), taken_off: Duration::ZERO }
    }
}

impl Clock for RealClock {
    fn now(&self) -> Duration {
        self.started.elapsed().saturating_sub(self.taken_off)
    }

    fn skip(&mut self, _idle: Duration, _rest: Duration) -> bool {
        false
    }

    fn rewind(&mut self, then: Duration) {
        self.taken_off += self.now().saturating_sub(then);
    }
}

/// Real time with the idle waits skipped, so that all work is charged what it costs.
#[derive(Default)]
pub struct FastClock {
    real: RealClock,
    skipped: Duration,
}

impl Clock for FastClock {
    fn now(&self) -> Duration {
        self.real.now() + self.skipped
    }

    fn skip(&mut self, idle: Duration, rest: Duration) -> bool {
        let before = self.real.now();
        std::thread::sleep(rest.min(idle));
        self.real.rewind(before);
        self.skipped += idle;
        true
    }

    fn rewind(&mut self, then: Duration) {
        self.real.rewind(then.saturating_sub(self.skipped));
    }
}
