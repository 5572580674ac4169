//! The blocking loop of a driver that has a thread to itself: replay, a live run and the shell service.

use std::sync::Arc;
use std::time::Duration;

use runahead_engine::{Event, Input, Settings};
use runahead_trajectory::Turn;

use crate::{Clock, Dispatcher, Driver, Failure, Inbox, Interrupt, Next, Poll};

/// How long the loop waits before it looks again for an interrupt, and for work that ends unreported.
const LONGEST_WAIT: Duration = Duration::from_millis(10);

/// Runs an agent to its end. Without a drafter and tool slots, this is a plain serial loop.
///
/// Returns the committed turns or the failure, and the time on the clock at the end.
pub fn run_session(
    driver: &mut dyn Driver,
    settings: Settings,
    clock: Clock,
    inbox: Inbox,
    interrupt: &Interrupt,
) -> (Result<Vec<Arc<Turn>>, Failure>, Duration) {
    let dispatcher = Dispatcher::new(settings, driver.parts().drafter.is_some(), clock, inbox);
    let mut session = Session { dispatcher, driver, interrupt };
    let (turns, elapsed) = (session.take_turns(), session.dispatcher.now());
    let ended = session.tell(Input::End);
    (turns.and_then(|turns| ended.map(|_| turns)), elapsed)
}

struct Session<'a> {
    dispatcher: Dispatcher,
    driver: &'a mut dyn Driver,
    interrupt: &'a Interrupt,
}

impl Session<'_> {
    fn take_turns(&mut self) -> Result<Vec<Arc<Turn>>, Failure> {
        let mut turns = Vec::new();
        loop {
            match self.driver.parts().actor.next()? {
                Next::Actor => turns.push(self.actors_turn()?),
                Next::Other(turn) => turns.push(self.others_turn(turn)?),
                Next::Rewritten => _ = self.tell(Input::Steer)?,
                Next::End => return Ok(turns),
            }
        }
    }

    fn actors_turn(&mut self) -> Result<Arc<Turn>, Failure> {
        let mut input = Input::Resume;
        loop {
            match self.tell(input)? {
                Some(turn) => return Ok(turn),
                None => input = self.wait_for_input()?,
            }
        }
    }

    fn others_turn(&mut self, mut turn: Turn) -> Result<Arc<Turn>, Failure> {
        self.tell(Input::Steer)?;
        let seconds = turn.seconds.unwrap_or(0.0);
        if seconds > 0.0 {
            self.dispatcher.log(Event::Wait { seconds }, self.driver)?;
        }
        let until = self.dispatcher.now() + Duration::from_secs_f64(seconds);
        self.dispatcher.inbox.schedule(until, Input::Wake);
        while self.dispatcher.now() < until {
            let input = self.wait_for_input()?;
            self.tell(input)?;
        }
        for action in &mut turn.actions {
            self.dispatcher.run(&action.call, turn.speaker, false, self.driver)?;
            action.result = loop {
                match self.wait_for_input()? {
                    Input::Ran(result) => break Some(result),
                    other => _ = self.tell(other)?,
                }
            };
            self.tell(Input::Touched)?;
        }
        let turn = Arc::new(turn);
        Dispatcher::commit(&turn, self.driver);
        Ok(turn)
    }

    fn tell(&mut self, input: Input) -> Result<Option<Arc<Turn>>, Failure> {
        self.dispatcher.tell(input, self.driver)
    }

    /// Waits for the next input, and skips ahead whenever the driver says that nothing real goes on.
    fn wait_for_input(&mut self) -> Result<Input, Failure> {
        let Self { dispatcher, driver, interrupt } = self;
        let mut wait = Duration::ZERO;
        loop {
            // An interrupt waits for a commit's outcome, so that the log holds each step that was served.
            if !dispatcher.is_committing {
                interrupt.check()?;
            }
            dispatcher.collect_mail(std::mem::take(&mut wait), *driver)?;
            let now = dispatcher.now();
            let answer_due = match driver.parts().actor.poll(now) {
                Poll::Ready(request, reply) => return Ok(Input::Answered(request, Ok(reply))),
                Poll::Streamed(request, calls) => return Ok(Input::Streamed(request, calls)),
                Poll::DueAt(time) => Some(time),
                Poll::Idle => None,
            };
            if let Some(input) = dispatcher.take_due(now, *driver)? {
                return Ok(input);
            }
            driver.before_wait(dispatcher.is_actor_thinking)?;
            let next_due = answer_due.into_iter().chain(dispatcher.inbox.next_due()).min();
            let idle = next_due.map(|due| due.saturating_sub(now));
            if let Some(idle) = idle.filter(|_| !dispatcher.has_open_questions())
                && let Some(rest) = driver.may_skip(dispatcher.has_running_calls())?
            {
                dispatcher.clock.skip(idle, rest);
            } else {
                wait = idle.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT);
            }
        }
    }
}
