//! Keeps what the service knows of its speculations.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use runahead_engine::SpeculationId;
use runahead_sandbox::{Caller, Output};
use runahead_trajectory::Call;

use crate::command::Command;

/// The speculations that are running or finished.
#[derive(Default)]
pub(crate) struct Guesses {
    by_id: HashMap<SpeculationId, Guess>,
}

pub(crate) struct Guess {
    call: Call,
    caller: Caller,
    started: Instant,
    /// A client with a time limit waits this long for it.
    pub(crate) patience: Duration,
    end: Option<(Instant, Output)>,
}

impl Guess {
    /// Returns whether this is the very command, started in the same way.
    pub(crate) fn fits(&self, command: &Command) -> bool {
        self.call == command.call && command.is_started_like(&self.caller)
    }

    pub(crate) fn time_run(&self) -> Duration {
        self.end.as_ref().map_or_else(Instant::now, |(ended, _)| *ended) - self.started
    }

    pub(crate) fn output(&self) -> Option<&Output> {
        self.end.as_ref().map(|(_, output)| output)
    }
}

impl Guesses {
    pub(crate) fn get(&self, id: SpeculationId) -> Option<&Guess> {
        self.by_id.get(&id)
    }

    pub(crate) fn has_one_for(&self, command: &Command) -> bool {
        self.by_id.values().any(|guess| guess.fits(command))
    }

    pub(crate) fn has_call(&self, call: &Call) -> bool {
        self.by_id.values().any(|guess| guess.call == *call)
    }

    pub(crate) fn running(&self) -> Vec<SpeculationId> {
        self.by_id.iter().filter(|(_, guess)| guess.end.is_none()).map(|(id, _)| *id).collect()
    }

    /// `seconds` is the time that the command is known to take.
    pub(crate) fn start(&mut self, id: SpeculationId, call: Call, caller: Caller, seconds: f64) {
        let patience = Duration::try_from_secs_f64(2.0 * seconds + 1.0).unwrap_or_default();
        self.by_id.insert(id, Guess { call, caller, started: Instant::now(), patience, end: None });
    }

    pub(crate) fn finish(&mut self, id: SpeculationId, output: Output) {
        self.by_id.entry(id).and_modify(|guess| guess.end = Some((Instant::now(), output)));
    }

    pub(crate) fn remove(&mut self, id: SpeculationId) {
        self.by_id.remove(&id);
    }
}
