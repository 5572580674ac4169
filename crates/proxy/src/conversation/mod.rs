//! Drives the engine for one conversation. The client is its environment: a call's result comes with
//! the next request.

mod lookaheads;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use runahead_drafters::Trained;
use runahead_engine::{Command, Draft, Drafter, Engine, Event, Input, RequestId};
use runahead_trajectory::{Action, Call, Speaker, Turn};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use crate::echo::Echo;
use crate::exchange::Outcome;
use crate::ledger::Ledger;
use crate::request::Request;
use crate::server::Shared;
use crate::switchboard::{Arrival, Line, Mail};
use crate::tenant::{LEAST_GAIN, Tenant};
use crate::{lock, messages};
use lookaheads::Lookaheads;

/// A client with quick tools is back within this time, or within a small share of a latency. A guess
/// of their results would cost a request and gain next to nothing.
const GRACE: Duration = Duration::from_millis(30);
/// Without news, a conversation lets go of its drafter after this time. It gives up the lookaheads
/// in flight after a few more latencies, since its client may be gone, and at last it ends.
const QUIET: Duration = Duration::from_secs(5);
const PATIENCE: u32 = 4;
const IDLE: Duration = Duration::from_secs(600);

/// Of its turns. Past it, the next request begins a new conversation.
const MOST_WEIGHT: usize = 16 << 20;

pub(crate) async fn follow(
    shared: Arc<Shared>,
    number: u64,
    line: Arc<Line>,
    mut inbox: UnboundedReceiver<Mail>,
) {
    let Some(Mail::Arrived(first)) = inbox.recv().await else { return };
    let mut it = Conversation::new(shared, number, line, first);
    while !it.is_over {
        let mut mail = inbox.try_recv().ok();
        let mut within = async |time| timeout(time, inbox.recv()).await.ok().flatten();
        if let (None, Some(grace)) = (&mail, it.grace.checked_duration_since(Instant::now())) {
            mail = within(grace).await;
        }
        if mail.is_none() {
            it.send_held();
            mail = within(QUIET).await;
        }
        if mail.is_none() {
            it.drafter = None;
            mail = within(it.latest.outcome.as_ref().map_or(IDLE, |own| own.took * PATIENCE)).await;
        }
        if mail.is_none() {
            it.tell(Input::Throttled(GRACE));
            mail = within(IDLE).await;
        }
        it.read(mail.unwrap_or(Mail::End));
    }
    it.close();
}

struct Conversation {
    shared: Arc<Shared>,
    number: u64,
    line: Arc<Line>,
    tenant: Arc<Mutex<Tenant>>,
    began: Instant,
    engine: Engine,
    drafter: Option<(Arc<Trained>, Box<dyn Drafter>)>,
    echo: Echo,
    lookaheads: Lookaheads,
    ledger: Ledger,
    latest: Latest,
    /// The engine's last `ask` event, which comes before its command.
    ask: Option<Event>,
    /// The call whose result the engine waits for.
    awaited: Option<Call>,
    /// Nothing is sent early before this time.
    grace: Instant,
    is_between_turns: bool,
    is_over: bool,
}

/// The client's latest request, which is the engine's committed history.
struct Latest {
    request: Arc<Request>,
    arrived: Instant,
    /// How long the client had been away.
    away: Duration,
    /// How long before it the same request was sent early, or would have been.
    lead: Option<Duration>,
    /// The engine's request that its outcome will answer, if no early one does.
    own: Option<RequestId>,
    outcome: Option<Arc<Outcome>>,
}

impl Latest {
    fn new(Arrival { request, at, .. }: Arrival, away: Duration, lead: Option<Duration>) -> Self {
        Self { request, arrived: at, away, lead, own: None, outcome: None }
    }
}

impl Conversation {
    fn new(shared: Arc<Shared>, number: u64, line: Arc<Line>, first: Arrival) -> Self {
        let (request, mut settings) = (&first.request, shared.settings.clone());
        let turns = messages::turns(request.messages_from(0));
        settings.origin.turns = turns.iter().filter(|it| it.speaker == Speaker::Actor).count();
        settings.origin.steps = turns.iter().map(|it| it.actions.len()).sum();
        let tenant = shared.tenants.of(request);
        let mut echo = lock(&tenant).echo.clone();
        echo.learn(request, None);
        let mut conversation = Self {
            engine: Engine::new(settings, shared.settings.actor_slots > 1),
            lookaheads: Lookaheads::new(shared.clone(), line.clone()),
            ledger: Ledger::new(request, turns, shared.is_stored),
            began: first.at,
            grace: first.at,
            latest: Latest::new(first, Duration::ZERO, None),
            drafter: None,
            ask: None,
            awaited: None,
            is_between_turns: true,
            is_over: false,
            shared,
            number,
            line,
            tenant,
            echo,
        };
        conversation.resume();
        conversation
    }

    fn read(&mut self, mail: Mail) {
        match mail {
            Mail::Arrived(arrival) => self.arrived(arrival),
            Mail::Ended(id, outcome) => {
                self.lookaheads.ended(id, &outcome, &mut self.ledger);
                self.heed_rate_limit(&outcome);
                self.answered(id, &outcome);
            }
            Mail::Served { arrived, outcome, was_early } if arrived == self.latest.arrived => {
                self.served(outcome, was_early)
            }
            Mail::Served { .. } => {}
            Mail::End => self.is_over = true,
        }
    }

    fn arrived(&mut self, arrival: Arrival) {
        let (request, is_foreseen) = (arrival.request.clone(), arrival.foreseen_by.is_some());
        let since = arrival.foreseen_by.and_then(|id| self.lookaheads.since(id));
        let answer = self.latest.outcome.as_ref().and_then(|it| it.answer.as_ref());
        self.echo.learn(&request, answer.map(|it| (&*self.latest.request, it)));
        lock(&self.tenant).echo = self.echo.clone();

        let news = request.messages_from(request.last_answer().unwrap_or_default());
        let mut turns = messages::turns(news).into_iter();
        let away = self.ledger.since_answer(arrival.at - self.began).unwrap_or_default();
        // Only after a turn without calls is the wait a user's.
        let mut wait = self.is_between_turns.then_some(away);
        self.finish_turn(turns.next().unwrap_or_default());
        let has_more = turns.len() > 0;
        for turn in turns {
            self.commit(Turn { seconds: wait.take().map(|it| it.as_secs_f64()), ..turn });
        }
        self.lookaheads.advance();
        if !is_foreseen && (has_more || self.lookaheads.has_worded_current()) {
            self.tell(Input::Steer);
        }
        let lead = since.map(|since| arrival.at.saturating_duration_since(since));
        (self.grace, self.latest) = (arrival.at, Latest::new(arrival, away, lead));
        if let Some((request, Event::Ask { turn, .. })) = self.lookaheads.take_unsent() {
            self.latest.own = Some(request);
            self.ledger
                .log(Event::Ask { request, turn, ahead: 0, chance: 1.0 }, self.began.elapsed());
        }
        self.resume();
    }

    /// Gives the engine the results of the last answer's calls, from the turn that the client sent back.
    fn finish_turn(&mut self, turn: Turn) {
        for Action { call, result, .. } in &turn.actions {
            if let Some(result) = result.clone().filter(|_| self.awaited.as_ref() == Some(call)) {
                self.awaited = None;
                self.tell(Input::Ran(result));
            }
        }
        // The client has changed the turn, or left a call unanswered.
        if !self.is_between_turns {
            self.tell(Input::End);
            self.end_turn(turn);
        }
    }

    fn resume(&mut self) {
        self.ledger.totals.requests += 1;
        self.rest();
        let latest = self.shared.teacher.latest(self.latest.request.tenant);
        self.drafter.take_if(|it| !Arc::ptr_eq(&it.0, &latest));
        self.is_between_turns = false;
        self.tell(Input::Resume);
        self.teach();
    }

    fn served(&mut self, outcome: Arc<Outcome>, was_early: bool) {
        self.heed_rate_limit(&outcome);
        // The client has left or got an error. If it tries again, that begins a new conversation.
        if outcome.answer.is_none() {
            self.is_over = true;
            return;
        }
        let little = outcome.took.mul_f64(LEAST_GAIN);
        if self.latest.away < little {
            self.grace = Instant::now() + little.max(GRACE);
        }
        let saved = self.latest.lead.map(|lead| lead.min(outcome.took));
        // A guess that was right but whose request failed is no hit.
        if let Some(saved) = saved.filter(|_| was_early || !self.lookaheads.has_worded_current()) {
            lock(&self.tenant).note_hit(saved.div_duration_f64(outcome.took).min(1.0));
        }
        self.ledger.note_answer(&outcome, saved.filter(|_| was_early), self.began.elapsed());
        self.latest.outcome = Some(outcome.clone());
        match self.latest.own.take() {
            Some(own) => self.answered(own, &outcome),
            // The engine has had this answer already, and there were no calls to wait for.
            None if self.is_between_turns => self.time_last_turn(),
            None => {}
        }
        self.teach();
        self.is_over |= self.ledger.weight > MOST_WEIGHT;
    }

    fn answered(&mut self, id: RequestId, outcome: &Outcome) {
        let reply = outcome.answer.as_ref().map(|it| self.echo.reply(it));
        self.tell(Input::Answered(id, reply.ok_or_else(String::new)));
    }

    fn heed_rate_limit(&mut self, outcome: &Outcome) {
        if let Some(wait) = outcome.rate_limit {
            lock(&self.tenant).note_rate_limit(wait);
            self.rest();
        }
    }

    fn rest(&mut self) {
        let rest = lock(&self.tenant).rest();
        rest.into_iter().for_each(|rest| self.tell(Input::Throttled(rest)));
    }

    fn send_held(&mut self) {
        loop {
            let (base, now) = (&self.latest.request, self.began.elapsed());
            let failed =
                self.lookaheads.send_held(base, &self.echo, &self.tenant, &mut self.ledger, now);
            if failed.is_empty() {
                break;
            }
            failed.into_iter().for_each(|id| self.answered(id, &Outcome::default()));
        }
        lock(&self.shared.books).update(self.number, self.ledger.totals);
    }

    fn tell(&mut self, input: Input) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            let now = self.began.elapsed();
            for command in self.engine.handle(input, now) {
                inputs.extend(self.perform(command, now));
            }
        }
    }

    fn perform(&mut self, command: Command, now: Duration) -> Option<Input> {
        match command {
            Command::Ask { request, ahead } if ahead.is_empty() => {
                self.latest.own = Some(request);
                self.ledger.log(self.ask.take()?, now);
            }
            Command::Ask { request, ahead } => {
                self.lookaheads.hold(request, ahead, self.ask.take()?)
            }
            Command::Cancel(request) => self.lookaheads.cancel(request),
            Command::Draft { ticket, ahead } => {
                return Some(Input::Drafted(ticket, self.draft(&ahead)));
            }
            Command::Guess { ticket, ahead, calls } => {
                return Some(Input::Guessed(ticket, self.drafter().guess(&ahead, &calls)));
            }
            Command::Run { call, .. } => self.awaited = Some(call),
            Command::TurnDone(turn) => self.end_turn(Arc::unwrap_or_clone(turn)),
            Command::Log(event @ Event::Ask { .. }) => self.ask = Some(event),
            Command::Log(Event::Answer { request } | Event::Cancel { request })
                if self.lookaheads.is_unsent(request) => {}
            Command::Log(event) => {
                if matches!(event, Event::Confirm { .. }) {
                    self.grace = Instant::now() + GRACE;
                }
                self.ledger.log(event, now);
            }
            // No call runs early here, and a rest can end with the next request.
            _ => {}
        }
        None
    }

    fn draft(&mut self, ahead: &[Arc<Turn>]) -> Vec<Draft> {
        if self.echo.needs_reasoning { Vec::new() } else { self.drafter().draft(ahead) }
    }

    fn drafter(&mut self) -> &mut dyn Drafter {
        let (_, drafter) = self.drafter.get_or_insert_with(|| {
            let (trained, run) =
                (self.shared.teacher.latest(self.latest.request.tenant), &self.ledger.run);
            let mut drafter = trained.drafter(run, None).expect("a learned drafter always guesses");
            run.turns.iter().for_each(|turn| drafter.commit(&Arc::new(turn.clone())));
            (trained, drafter)
        });
        &mut **drafter
    }

    fn end_turn(&mut self, turn: Turn) {
        let reasoning = Turn::unstored_reasoning(turn.reasoning.is_some());
        self.commit(Turn { reasoning, ..turn });
        self.time_last_turn();
        (self.awaited, self.is_between_turns) = (None, true);
    }

    fn time_last_turn(&mut self) {
        if let (Some(turn), Some(outcome)) =
            (self.ledger.run.turns.last_mut(), &self.latest.outcome)
        {
            let usage = outcome.answer.as_ref().and_then(|it| it.usage);
            turn.seconds = Some(outcome.took.as_secs_f64());
            (turn.prompt_tokens, turn.completion_tokens) =
                usage.map(|it| (it.prompt_tokens, it.completion_tokens)).unzip();
        }
    }

    fn commit(&mut self, turn: Turn) {
        if let Some((_, drafter)) = &mut self.drafter {
            drafter.commit(&Arc::new(turn.clone()));
        }
        self.ledger.add(turn);
    }

    fn teach(&self) {
        if self.shared.settings.actor_slots > 1 {
            self.shared.teacher.note(self.latest.request.tenant, self.number, &self.ledger.run);
        }
    }

    fn close(mut self) {
        self.shared.switchboard.remove(&self.line);
        self.tell(Input::End);
        // Many agents end on a call, whose result no request brings.
        let answer = self.latest.outcome.as_ref().and_then(|it| it.answer.clone());
        if let Some(answer) = answer.filter(|_| !self.is_between_turns) {
            let reasoning = self.echo.reply(&answer).reasoning;
            let actions = answer.calls.into_iter().map(|call| Action::new(call, None)).collect();
            self.end_turn(Turn { text: answer.text, reasoning, actions, ..Turn::default() });
            self.teach();
        }
        let mut books = lock(&self.shared.books);
        books.close(self.number, self.ledger.totals);
        self.ledger.store(&mut books, &self.shared.settings);
    }
}
