//! Plays a recording back instead of running calls. Each call takes its recorded time and returns
//! its recorded result.
//!
//! A speculation reports nothing until the actor asks for its call, so right and wrong guesses look
//! alike until then.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use runahead_engine::{Finished, Fork, Input, Settings, SpeculationId, Verified};
use runahead_runtime::{Environment, Failure, Inspect, Mailbox, Outcome, Purpose};
use runahead_trajectory::{Call, Observation, Speaker, Trajectory};

use crate::{Instance, Provider};

#[derive(Default)]
pub struct Recorded {
    /// A call takes this long if the log has no duration for it.
    pub tool_seconds: f64,
}

impl Provider for Recorded {
    fn open(&mut self, run: &Trajectory, mailbox: Mailbox) -> Result<Box<dyn Instance>, Failure> {
        let actions = run.turns.iter().flat_map(|turn| &turn.actions);
        let steps = actions.map(|action| {
            let seconds = action.tool_seconds.unwrap_or(self.tool_seconds);
            (action.result.clone().unwrap_or_default(), Duration::from_secs_f64(seconds))
        });
        Ok(Box::new(Playback { steps: steps.collect(), started: HashMap::new(), mailbox }))
    }

    fn adapt(&self, settings: &mut Settings) {
        // A speculation reports nothing early here, so only a guess can supply a result in time.
        settings.guess_after = Some(Duration::ZERO);
    }

    fn is_real(&self) -> bool {
        false
    }
}

struct Playback {
    /// The results and durations of the calls still to come.
    steps: VecDeque<(Observation, Duration)>,
    started: HashMap<SpeculationId, Duration>,
    mailbox: Mailbox,
}

impl Environment for Playback {
    fn run(&mut self, _: &Call, _: Speaker, _: bool) -> Result<(), Failure> {
        let (result, duration) = self.steps.pop_front().unwrap_or_default();
        self.mailbox.send_after(duration, Input::Ran(result));
        Ok(())
    }

    fn speculate(&mut self, fork: &Fork) -> Outcome {
        self.started.insert(fork.id, fork.at);
        Ok(Ok(()))
    }

    fn promote(&mut self, id: SpeculationId) -> Outcome {
        let (result, duration) = self.steps.front().cloned().unwrap_or_default();
        let finished = Finished { result, read_from: Vec::new(), wrote: true };
        self.mailbox.send_at(self.started[&id] + duration, Input::Speculated(id, Ok(finished)));
        Ok(Ok(()))
    }

    fn discard(&mut self, id: SpeculationId) -> Result<(), Failure> {
        self.started.remove(&id);
        Ok(())
    }

    /// The engine keeps no speculation across another step here, so what it offers is fresh.
    fn validate(&mut self, _: SpeculationId, _: Purpose) -> Outcome {
        Ok(Ok(()))
    }

    fn commit(&mut self, verified: Verified, _: bool) -> Outcome {
        self.started.remove(&verified.id());
        self.steps.pop_front();
        Ok(Ok(()))
    }
}

impl Inspect for Playback {}

impl Instance for Playback {}
