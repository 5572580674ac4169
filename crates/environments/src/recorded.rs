//! Runs nothing: each call takes its recorded time and returns its recorded result.
//!
//! A speculation reports nothing until the actor asks for its call, so right and wrong guesses look
//! alike until then.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use runahead_engine::{
    Environment, Failure, Finished, Input, Mailbox, Miss, Settings, SpeculationId, State, Verified,
};
use runahead_trajectory::{Call, Observation, Speaker, Trajectory};

use crate::Provider;

#[derive(Default)]
pub struct Recorded {
    /// The duration of a call for which the log has none.
    pub tool_seconds: f64,
}

impl Provider for Recorded {
    fn open(
        &mut self,
        trajectory: &Trajectory,
        mailbox: Mailbox,
    ) -> Result<Box<dyn Environment>, Failure> {
        let actions = trajectory.turns.iter().flat_map(|turn| &turn.actions);
        let steps = actions.map(|it| {
            (
                it.result.clone().unwrap_or_default(),
                Duration::from_secs_f64(it.tool_seconds.unwrap_or(self.tool_seconds)),
            )
        });
        Ok(Box::new(Playback {
            steps: steps.collect(),
            started: HashMap::new(),
            now: Duration::ZERO,
            mailbox,
        }))
    }

    fn adapt(&self, settings: &mut Settings) {
        // There is no other way to have a result early.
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
    now: Duration,
    mailbox: Mailbox,
}

impl Environment for Playback {
    fn run(&mut self, _: &Call, _: Speaker, _: bool) -> Result<(), Failure> {
        let (result, duration) = self.steps.pop_front().unwrap_or_default();
        self.mailbox.send_after(duration, Input::Ran(result));
        Ok(())
    }

    fn speculate(
        &mut self,
        id: SpeculationId,
        _: &Call,
        _: &[SpeculationId],
    ) -> Result<(), Failure> {
        self.started.insert(id, self.now);
        Ok(())
    }

    fn promote(&mut self, id: SpeculationId) -> Result<(), Failure> {
        let (result, duration) = self.steps.front().cloned().unwrap_or_default();
        let head_start =
            self.started.remove(&id).map_or(Duration::ZERO, |started| self.now - started);
        let finished = Finished { result, read_from: Vec::new(), wrote: true };
        self.mailbox
            .send_after(duration.saturating_sub(head_start), Input::Speculated(id, Ok(finished)));
        Ok(())
    }

    fn discard(&mut self, id: SpeculationId) -> Result<(), Failure> {
        self.started.remove(&id);
        Ok(())
    }

    /// The engine keeps no speculation across another step here, so what it offers is fresh.
    fn validate(&mut self, _: SpeculationId, _: bool) -> Result<Result<(), Miss>, Failure> {
        Ok(Ok(()))
    }

    fn commit(&mut self, _: Verified, _: bool) -> Result<Result<(), Miss>, Failure> {
        self.steps.pop_front();
        Ok(Ok(()))
    }

    fn tick(&mut self, now: Duration) {
        self.now = now;
    }

    fn is_real(&self) -> bool {
        false
    }

    fn state(&mut self, _: &Path) -> Result<State, Failure> {
        Ok(State::default())
    }
}
