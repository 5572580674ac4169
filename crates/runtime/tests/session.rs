//! A session goes on whatever its drafter does, and lets a drafter answer late or be cancelled.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use runahead_engine::{
    Draft, DraftTurn, Event, Finished, Fork, Input, Reply, RequestId, Settings, SpeculationId,
    Timed, Verified,
};
use runahead_runtime::{
    Actor, Background, Clock, DraftRequest, Drafter, Driver, Environment, Failure, Inbox,
    Interrupt, Mailbox, Next, Outcome, Parts, Purpose, run_session,
};
use runahead_trajectory::{Call, Observation, ServedFrom, Speaker, Turn};

const TURNS: usize = 3;

/// The clock skips this latency only once the drafter has answered.
const LONG: Duration = Duration::from_secs(60);

#[test]
fn a_drafter_that_works_has_its_guesses_served() {
    assert_eq!(run(|_| right_drafts(), LONG).0, [ServedFrom::Speculation; TURNS]);
}

#[test]
fn a_drafter_may_offer_later_from_another_thread_and_is_charged_that_time() {
    let delay = Duration::from_millis(20);
    let late = move |request: &DraftRequest| {
        let request = request.clone();
        std::thread::spawn(move || {
            std::thread::sleep(delay);
            request.offer(right_drafts());
        });
        Vec::new()
    };
    let (sources, events) = run(late, LONG);
    assert_eq!(sources, [ServedFrom::Speculation; TURNS]);
    let first = events.iter().find(|timed| matches!(timed.event, Event::Speculate { .. }));
    assert!(first.unwrap().at >= delay.as_secs_f64());
}

#[test]
fn a_request_that_is_kept_open_is_cancelled_when_the_actor_answers() {
    let (cancelled, cancellations) = mpsc::channel();
    let waiting = move |request: &DraftRequest| {
        let (cancelled, kept) = (cancelled.clone(), request.clone());
        request.on_cancel(move || cancelled.send(kept.is_cancelled()).unwrap());
        Vec::new()
    };
    assert_eq!(run(waiting, Duration::from_millis(200)).0, [ServedFrom::Native; TURNS]);
    let seen = Vec::from_iter(cancellations);
    assert!(!seen.is_empty() && seen.iter().all(|&was_cancelled| was_cancelled), "{seen:?}");
}

#[test]
fn a_drafter_that_never_answers_does_not_hold_up_the_actor() {
    let (_release, wait) = mpsc::channel();
    let stuck = move |_: &DraftRequest| wait.recv().unwrap_or_default();
    assert_eq!(run(stuck, Duration::from_millis(1)).0, [ServedFrom::Native; TURNS]);
}

#[test]
fn a_drafter_that_panics_is_not_asked_again_and_each_lost_draft_is_logged() {
    let (asked, questions) = mpsc::channel();
    let faulty = move |_: &DraftRequest| {
        asked.send(()).unwrap();
        panic!("a drafter's own fault")
    };
    let (sources, events) = run(faulty, LONG);
    assert_eq!(sources, [ServedFrom::Native; TURNS]);
    let failures =
        events.iter().filter(|timed| matches!(timed.event, Event::DrafterFailure { .. }));
    assert_eq!((failures.count(), questions.iter().count()), (TURNS, 1));
}

#[test]
fn an_interrupt_stops_only_the_session_that_holds_it() {
    let [stopped, other] = <[Interrupt; 2]>::default();
    stopped.trigger();
    assert_eq!(session(|_| Vec::new(), LONG, &stopped).0, Err(Failure::Interrupted));
    assert_eq!(session(|_| Vec::new(), LONG, &other).0.unwrap().len(), TURNS);
}

/// Returns where each result came from, and the events.
fn run(
    draft: impl FnMut(&DraftRequest) -> Vec<Draft> + Send + 'static,
    latency: Duration,
) -> (Vec<ServedFrom>, Vec<Timed>) {
    let (turns, events) = session(draft, latency, &Interrupt::default());
    let actions = Vec::from_iter(turns.unwrap().iter().flat_map(|turn| turn.actions.clone()));
    assert!(actions.iter().all(|action| action.result == Some(result())));
    (actions.iter().flat_map(|action| action.served_from).collect(), events)
}

fn session(
    draft: impl FnMut(&DraftRequest) -> Vec<Draft> + Send + 'static,
    latency: Duration,
    interrupt: &Interrupt,
) -> (Result<Vec<Arc<Turn>>, Failure>, Vec<Timed>) {
    let (inbox, mut settings) = (Inbox::default(), Settings::default());
    (settings.tool_slots, settings.depth) = (1, 1);
    let mut driver = Scripted {
        actor: Repeater { mailbox: inbox.mailbox(), latency, turns: 0 },
        environment: Constant(inbox.mailbox()),
        drafter: Background::new(Box::new(Drafting(draft))),
        events: Vec::new(),
    };
    (run_session(&mut driver, settings, Clock::default(), inbox, interrupt).0, driver.events)
}

fn right_drafts() -> Vec<Draft> {
    vec![Draft::new(vec![DraftTurn::new(vec![Call::bash("ls")], 1.0)])]
}

fn result() -> Observation {
    Observation { content: "a b".into(), exit_code: None }
}

struct Scripted {
    actor: Repeater,
    environment: Constant,
    drafter: Background,
    events: Vec<Timed>,
}

impl Driver for Scripted {
    fn parts(&mut self) -> Parts<'_> {
        Parts {
            actor: &mut self.actor,
            environment: &mut self.environment,
            drafter: Some(&mut self.drafter),
        }
    }

    fn log(&mut self, event: Timed) -> Result<(), Failure> {
        self.events.push(event);
        Ok(())
    }

    fn may_skip(&mut self, has_running_calls: bool) -> Result<Option<Duration>, Failure> {
        Ok((!has_running_calls).then_some(Duration::ZERO))
    }
}

struct Drafting<F>(F);

impl<F: FnMut(&DraftRequest) -> Vec<Draft> + Send> Drafter for Drafting<F> {
    fn commit(&mut self, _: &Arc<Turn>) {}

    fn draft(&mut self, request: &DraftRequest) -> Vec<Draft> {
        (self.0)(request)
    }
}

/// An actor that makes the same call every turn.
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
        let reply = Reply { calls: vec![Call::bash("ls")], ..Reply::default() };
        self.mailbox.send_after(self.latency, Input::Answered(request, Ok(reply)));
    }

    fn cancel(&mut self, _: RequestId, _: Duration) {}

    fn commit(&mut self, _: &Arc<Turn>) {
        self.turns += 1;
    }
}

/// An environment that nothing writes to.
struct Constant(Mailbox);

impl Environment for Constant {
    fn run(&mut self, _: &Call, _: Speaker, _: bool) -> Result<(), Failure> {
        self.0.send(Input::Ran(result()));
        Ok(())
    }

    fn speculate(&mut self, fork: &Fork) -> Outcome {
        let finished = Finished { result: result(), read_from: Vec::new(), wrote: false };
        self.0.send(Input::Speculated(fork.id, Ok(finished)));
        Ok(Ok(()))
    }

    fn validate(&mut self, _: SpeculationId, _: Purpose) -> Outcome {
        Ok(Ok(()))
    }

    fn commit(&mut self, _: Verified, _: bool) -> Outcome {
        Ok(Ok(()))
    }
}
