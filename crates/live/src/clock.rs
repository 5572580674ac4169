//! In a live run, all time counts.

use std::time::{Duration, Instant};

use runahead_engine::Clock;

pub(crate) struct WallClock {
    started: Instant,
    /// What the run had taken before it was resumed.
    before: Duration,
}

impl WallClock {
    pub(crate) fn after(seconds: f64) -> Self {
        Self { started: Instant::now(), before: Duration::from_secs_f64(seconds) }
    }
}

impl Clock for WallClock {
    fn now(&self) -> Duration {
        self.before + self.started.elapsed()
    }

    fn skip(&mut self, _: Duration, _: Duration) -> bool {
        false
    }

    fn rewind(&mut self, _: Duration) {}
}
