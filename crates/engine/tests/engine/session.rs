//! A session goes on whatever its drafter does.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use runahead_engine::{
    Actor, Draft, DraftTurn, Drafter, Environment, Event, Failure, FastClock, Inbox, Input,
    Mailbox, Miss, Next, Observer, Poll, Reply, RequestId, Session, Settings, SpeculationId, State,
    Timed, Verified,
};
use runahead_trajectory::{Call, Observation, ServedFrom, Speaker, Turn};
use serde_json::json;

use crate::store::Store;

const TURNS: usize = 3;

#[test]
fn a_drafter_that_works_has_its_guesses_served() {
    let drafter = Drafting(|| vec![Draft::new(vec![DraftTurn::new(vec![call()], 1.0)])]);
    // The fast clock skips this latency only once the drafter has answered.
    assert_eq!(run(drafter, Duration::from_secs(60)).0, [ServedFrom::Speculation; TURNS]);
}

#[test]
fn a_drafter_that_never_answers_does_not_hold_up_the_actor() {
    let (_release, wait) = mpsc::channel();
    let drafter = Drafting(move || wait.recv().unwrap_or_default());
    assert_eq!(run(drafter, Duration::from_millis(1)).0, [ServedFrom::Native; TURNS]);
}

#[test]
fn a_drafter_that_panics_is_not_asked_again_and_each_lost_draft_is_logged() {
    let (asked, questions) = mpsc::channel();
    let drafter = Drafting(move || {
        asked.send(()).unwrap();
        panic!("a drafter's own fault")
    });
    let (sources, events) = run(drafter, Duration::from_secs(60));
    assert_eq!(sources, [ServedFrom::Native; TURNS]);
    assert_eq!(
        events.iter().filter(|it| matches!(it, Event::DrafterFailure { .. })).count(),
        TURNS
    );
    assert_eq!(questions.iter().count(), 1);
}

/// Checks the results, and returns where each came from, and the events.
fn run(drafter: impl Drafter + 'static, latency: Duration) -> (Vec<ServedFrom>, Vec<Event>) {
    let mut events = Events(Vec::new());
    let inbox = Inbox::default();
    let session = Session {
        actor: &mut Repeater { mailbox: inbox.mailbox(), latency, turns: 0 },
        environment: &mut Constant(inbox.mailbox()),
        drafter: Some(Box::new(drafter)),
        clock: &mut FastClock::default(),
        observer: &mut events,
        inbox,
    };
    let mut settings = Settings::default();
    (settings.tool_slots, settings.depth) = (1, 1);
    let (turns, _) = session.run(settings).unwrap();
    let actions = || turns.iter().flat_map(|turn| &turn.actions);
    assert!(actions().all(|it| it.result == Some(Store::default().run(&call()))));
    (actions().flat_map(|it| it.served_from).collect(), events.0)
}

fn call() -> Call {
    Call::new("get", json!(0))
}

struct Drafting<F>(F);

impl<F: FnMut() -> Vec<Draft> + Send> Drafter for Drafting<F> {
    fn commit(&mut self, _: &Arc<Turn>) {}

    fn draft(&mut self, _: &[Arc<Turn>]) -> Vec<Draft> {
        (self.0)()
    }
}

/// Makes the same call every turn.
struct Repeater {
    mailbox: Mailbox,
    latency: Duration,
    turns: usize,
}

impl Actor for Repeater {
    fn next(&mut self) -> Result<Next, Failure> {
        Ok(if self.turns < TURNS { Next::Actor } else { Next::End })
    }

    fn ask(&mut self, request: RequestId, _: &[Arc<Turn>], _: Duration) {
        let reply = Reply { calls: vec![call()], ..Reply::default() };
        self.mailbox.send_after(self.latency, Input::Answered(request, Ok(reply)));
    }

    fn cancel(&mut self, _: RequestId, _: Duration) {}

    fn poll(&mut self, _: Duration) -> Poll {
        Poll::Idle
    }

    fn commit(&mut self, _: &Arc<Turn>) {
        self.turns += 1;
    }
}

/// An empty store that nothing writes to.
struct Constant(Mailbox);

impl Environment for Constant {
    fn run(&mut self, call: &Call, _: Speaker, _: bool) -> Result<(), Failure> {
        self.0.send(Input::Ran(Store::default().run(call)));
        Ok(())
    }

    fn speculate(
        &mut self,
        id: SpeculationId,
        call: &Call,
        _: &[SpeculationId],
    ) -> Result<(), Failure> {
        self.0.send(Input::Speculated(id, Ok(Store::default().fork(call, &[], false).1)));
        Ok(())
    }

    fn discard(&mut self, _: SpeculationId) -> Result<(), Failure> {
        Ok(())
    }

    fn validate(&mut self, _: SpeculationId, _: bool) -> Result<Result<(), Miss>, Failure> {
        Ok(Ok(()))
    }

    fn commit(&mut self, _: Verified, _: bool) -> Result<Result<(), Miss>, Failure> {
        Ok(Ok(()))
    }

    fn state(&mut self, _: &std::path::Path) -> Result<State, Failure> {
        Ok(State::default())
    }
}

struct Events(Vec<Event>);

impl Observer for Events {
    fn event(&mut self, timed: Timed) -> Result<(), Failure> {
        self.0.push(timed.event);
        Ok(())
    }

    fn step(&mut self, _: &Observation, _: &mut dyn Environment) -> Result<(), Failure> {
        Ok(())
    }
}
