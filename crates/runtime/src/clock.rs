//! How a run's time passes.

use std::time::{Duration, Instant};

/// Real time, plus the waits that a replay has skipped, less the time that its audit has taken.
pub struct Clock {
    started: Option<Instant>,
    skipped: Duration,
    /// The real time that has not been counted.
    pub(crate) taken_off: Duration,
}

impl Clock {
    /// Starts a clock that reads `time` now. A resumed run goes on from where it stopped.
    pub fn starting_at(time: Duration) -> Self {
        Self { started: Some(Instant::now()), skipped: time, taken_off: Duration::ZERO }
    }

    /// Makes a clock that charges nothing for work, so that two replays can agree to the nanosecond.
    pub fn simulated() -> Self {
        Self { started: None, ..Self::default() }
    }

    pub fn now(&self) -> Duration {
        self.real_time().saturating_sub(self.taken_off) + self.skipped
    }

    /// Lets `idle` pass on the clock, while no more than `rest` passes for real.
    pub(crate) fn skip(&mut self, idle: Duration, rest: Duration) {
        self.stopped_during(|| std::thread::sleep(rest.min(idle)));
        self.skipped += idle;
    }

    pub(crate) fn stopped_during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (before, outcome) = (self.real_time(), work());
        self.taken_off += self.real_time() - before;
        outcome
    }

    fn real_time(&self) -> Duration {
        self.started.map_or(Duration::ZERO, |started| started.elapsed())
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::starting_at(Duration::ZERO)
    }
}
