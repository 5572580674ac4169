//! The loop that carries out the engine's commands and feeds it what happens.

mod desk;
mod inbox;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use runahead_trajectory::{Observation, Speaker, Turn};

use crate::{
    Actor, Clock, Command, Drafter, Engine, Environment, Event, Failure, Input, Miss, Next,
    Observer, Poll, Settings, SpeculationId, Timed,
};
use desk::Desk;
pub use inbox::Inbox;

/// How long the loop waits before it looks again for Ctrl-C and for background work that has ended.
const PATIENCE: Duration = Duration::from_millis(10);

/// One run of an agent. Without a drafter and tool slots it is a plain serial loop.
pub struct Session<'a> {
    pub actor: &'a mut dyn Actor,
    pub environment: &'a mut dyn Environment,
    pub drafter: Option<Box<dyn Drafter>>,
    pub clock: &'a mut dyn Clock,
    pub observer: &'a mut dyn Observer,
    /// The environment and the actor report to its [`Inbox::mailbox`].
    pub inbox: Inbox,
}

impl Session<'_> {
    /// Returns the committed turns, and the time that they took.
    pub fn run(mut self, settings: Settings) -> Result<(Vec<Arc<Turn>>, Duration), Failure> {
        let desk = self.drafter.take().map(|drafter| Desk::open(drafter, self.inbox.mailbox()));
        let engine = Engine::new(settings, desk.is_some());
        let (turns, running) = Default::default();
        let mut run = Run {
            parts: self,
            engine,
            desk,
            turns,
            running,
            is_running_natively: false,
            is_between_turns: true,
            is_thinking: false,
        };
        let outcome = run.take_turns().map(|()| run.parts.clock.now());
        let ended = run.tell(Input::End);
        outcome.and_then(|elapsed| ended.map(|()| (run.turns, elapsed)))
    }
}

struct Run<'a> {
    parts: Session<'a>,
    engine: Engine,
    desk: Option<Desk>,
    turns: Vec<Arc<Turn>>,
    /// The running speculations, each with the time that it has had for free while the clock stood.
    running: HashMap<SpeculationId, Duration>,
    is_running_natively: bool,
    is_between_turns: bool,
    is_thinking: bool,
}

impl Run<'_> {
    fn take_turns(&mut self) -> Result<(), Failure> {
        loop {
            match self.parts.actor.next()? {
                Next::Actor => self.actors_turn()?,
                Next::Other(turn) => self.others_turn(turn)?,
                Next::Rewritten => self.tell(Input::Steer)?,
                Next::End => return Ok(()),
            }
        }
    }

    fn actors_turn(&mut self) -> Result<(), Failure> {
        (self.is_between_turns, self.is_thinking) = (false, true);
        self.tell(Input::Resume)?;
        while !self.is_between_turns {
            let input = self.receive()?;
            self.tell(input)?;
        }
        Ok(())
    }

    fn others_turn(&mut self, mut turn: Turn) -> Result<(), Failure> {
        self.tell(Input::Steer)?;
        let (now, seconds) = (self.parts.clock.now(), turn.seconds.unwrap_or(0.0));
        if seconds > 0.0 {
            self.perform(Command::Log(Event::Wait { seconds }), now)?;
        }
        let until = now + Duration::from_secs_f64(seconds);
        self.parts.inbox.post(until, Input::Wake);
        while self.parts.clock.now() < until {
            let input = self.receive()?;
            self.tell(input)?;
        }
        for action in &mut turn.actions {
            self.is_running_natively = true;
            self.parts.environment.run(&action.call, turn.speaker, false)?;
            action.result = loop {
                match self.receive()? {
                    Input::Ran(result) => break Some(result),
                    other => self.tell(other)?,
                }
            };
            self.tell(Input::Touched)?;
        }
        self.commit(turn.into());
        Ok(())
    }

    fn tell(&mut self, input: Input) -> Result<(), Failure> {
        let now = self.parts.clock.now();
        self.parts.environment.tick(now);
        self.engine
            .handle(input, now)
            .into_iter()
            .try_for_each(|command| self.perform(command, now))
    }

    fn perform(&mut self, command: Command, now: Duration) -> Result<(), Failure> {
        let Session { actor, environment, observer, inbox, .. } = &mut self.parts;
        match command {
            Command::Ask { request, ahead } => actor.ask(request, &ahead, now),
            Command::Assume { request, calls } => {
                inbox.post(now, Input::Answered(request, Ok(actor.assume(calls))))
            }
            Command::Cancel(request) => actor.cancel(request, now),
            Command::Draft { ticket, ahead } => {
                self.desk.iter_mut().for_each(|desk| desk.draft(ticket, ahead.clone()))
            }
            Command::Guess { ticket, ahead, calls } => {
                self.desk
                    .iter_mut()
                    .for_each(|desk| desk.guess(ticket, ahead.clone(), calls.clone()));
            }
            Command::Speculate { id, call, .. }
                if self.engine.settings.barred_tools.iter().any(|it| it == call.name()) =>
            {
                inbox.post(now, Input::Speculated(id, Err(Miss::lasting("policy", call.name()))));
            }
            Command::Speculate { id, call, parents } => {
                self.running.insert(id, Duration::ZERO);
                environment.speculate(id, &call, &parents)?;
            }
            Command::Favour(id) => environment.favour(id)?,
            Command::Promote(id) => environment.promote(id)?,
            Command::Discard(id) => {
                self.running.remove(&id);
                environment.discard(id)?;
            }
            Command::Check(id) => {
                inbox.post(now, Input::Checked(id, environment.validate(id, false)?))
            }
            Command::Validate(id) => {
                inbox.post(now, Input::Validated(environment.validate(id, true)?))
            }
            Command::Commit { verified, is_early } => {
                let result = verified.finished().result.clone();
                let outcome = environment.commit(verified, is_early)?;
                inbox.post(now, Input::Committed(outcome.clone()));
                if outcome.is_ok() {
                    self.observe(&result)?;
                }
            }
            Command::Run { call, is_early } => {
                self.is_running_natively = true;
                environment.run(&call, Speaker::Actor, is_early)?;
            }
            Command::TurnDone(turn) => {
                self.is_between_turns = true;
                self.commit(turn);
            }
            Command::Fail(cause) => return Err(Failure::Failed(cause)),
            Command::WakeAt(time) => inbox.post(time, Input::Wake),
            Command::Log(event) => {
                if let Event::Confirm { request, .. } = event {
                    actor.confirm(request)?;
                    self.is_thinking = false;
                }
                observer.event(Timed { at: now.as_secs_f64(), event })?
            }
        }
        Ok(())
    }

    fn commit(&mut self, turn: Arc<Turn>) {
        self.parts.actor.commit(&turn);
        self.desk.iter().for_each(|desk| desk.commit(turn.clone()));
        self.turns.push(turn);
    }

    /// Auditing is not on the clock. Work that goes on meanwhile pays that time back at its end.
    fn observe(&mut self, result: &Observation) -> Result<(), Failure> {
        self.parts.actor.observe(result)?;
        let then = self.parts.clock.now();
        self.parts.observer.step(result, self.parts.environment)?;
        let until = self.parts.clock.now();
        self.parts.clock.rewind(then);
        let free = until.saturating_sub(self.parts.clock.now());
        self.running.values_mut().for_each(|debt| *debt += free);
        self.desk.iter_mut().for_each(|desk| desk.owe(free));
        Ok(())
    }

    /// Waits for the next input, skipping ahead whenever nothing real is going on.
    fn receive(&mut self) -> Result<Input, Failure> {
        let mut wait = Duration::ZERO;
        loop {
            crate::check_interrupt()?;
            while let Some((input, delay)) = self.parts.inbox.collect(std::mem::take(&mut wait))? {
                let due = self.parts.clock.now() + delay + self.settle(&input);
                self.parts.inbox.post(due, input);
            }
            let now = self.parts.clock.now();
            let answer_due = match self.parts.actor.poll(now) {
                Poll::Ready(request, reply) => return Ok(Input::Answered(request, Ok(reply))),
                Poll::DueAt(time) => Some(time),
                Poll::Idle => None,
            };
            if let Some(input) = self.parts.inbox.take_due(now) {
                if let Input::Ran(result) = &input {
                    self.observe(result)?;
                }
                return Ok(input);
            }
            if self.is_thinking {
                self.parts.environment.idle()?;
            }
            let idle = answer_due
                .into_iter()
                .chain(self.parts.inbox.next_due())
                .min()
                .map(|due| due.saturating_sub(now));
            let rest = self.parts.environment.rest_needed();
            match idle {
                Some(idle) if !self.is_busy()? && self.parts.clock.skip(idle, rest) => {}
                _ => wait = idle.unwrap_or(PATIENCE).min(PATIENCE),
            }
        }
    }

    /// Notes that a piece of real work is over, and returns the time that it owes.
    fn settle(&mut self, input: &Input) -> Duration {
        match input {
            Input::Speculated(id, _) => self.running.remove(id),
            Input::Drafted(..) | Input::Guessed(..) => self.desk.as_mut().map(Desk::settle),
            Input::Ran(_) => {
                self.is_running_natively = false;
                self.parts.environment.note_ran();
                None
            }
            _ => None,
        }
        .unwrap_or_default()
    }

    fn is_busy(&mut self) -> Result<bool, Failure> {
        let has_calls = self.is_running_natively || !self.running.is_empty();
        Ok(self.desk.as_ref().is_some_and(Desk::is_busy)
            || (has_calls && self.parts.environment.is_real())
            || self.parts.environment.has_background_work()?)
    }
}
