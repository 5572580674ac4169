//! Drives the engine for one conversation. The client acts as the engine's environment: a call's
//! result comes with the next request.

mod driver;
mod lookaheads;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use runahead_engine::{Event, Input, Reply, RequestId};
use runahead_runtime::{Clock, Dispatcher, Inbox, lock};
use runahead_trajectory::{Action, Speaker, Turn};
use runahead_wire::{Answer, MessageFormat};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use crate::exchange::Outcome;
use crate::request::Request;
use crate::router::{Arrival, Channel, Update};
use crate::shared::Shared;
use crate::tenant::{LEAST_GAIN, Tenant};
use crate::transcript::Transcript;
use driver::{ClientTools, ProxyDriver, TenantDrafter};
use lookaheads::{GRACE, Lookaheads};

/// After `QUIET` without an update, a conversation frees its drafter. After `PATIENCE` more
/// latencies it gives up the lookaheads in flight, since its client may be gone. After `IDLE` more
/// it ends.
const QUIET: Duration = Duration::from_secs(5);
const PATIENCE: u32 = 4;
const IDLE: Duration = Duration::from_secs(600);

/// The most that a conversation's turns may weigh. Past that, the next request begins a new
/// conversation.
const MAX_TRANSCRIPT_WEIGHT: usize = 16 << 20;

/// Handles the updates of one conversation until it ends.
pub(crate) async fn follow(
    shared: Arc<Shared>,
    number: u64,
    channel: Arc<Channel>,
    mut updates: UnboundedReceiver<Update>,
) {
    let Some(Update::Arrived(first)) = updates.recv().await else { return };
    let mut conversation = Conversation::new(shared, number, channel, first);
    while !conversation.is_over {
        let mut update = updates.try_recv().ok();
        let mut within = async |time| timeout(time, updates.recv()).await.ok().flatten();
        let not_before = conversation.driver.lookaheads.not_before;
        if let (None, Some(grace)) = (&update, not_before.checked_duration_since(Instant::now())) {
            update = within(grace).await;
        }
        if update.is_none() {
            conversation.send_held();
            update = within(QUIET).await;
        }
        if update.is_none() {
            conversation.driver.drafter = None;
            let last = conversation.latest.outcome.as_ref();
            update = within(last.map_or(IDLE, |outcome| outcome.took * PATIENCE)).await;
        }
        if update.is_none() {
            conversation.tell(Input::Throttled(GRACE));
            update = within(IDLE).await;
        }
        conversation.read(update.unwrap_or(Update::End));
    }
    conversation.close();
}

struct Conversation {
    shared: Arc<Shared>,
    number: u64,
    channel: Arc<Channel>,
    tenant: Arc<Mutex<Tenant>>,
    began: Instant,
    dispatcher: Dispatcher,
    driver: ProxyDriver,
    format: MessageFormat,
    latest: Latest,
    is_between_turns: bool,
    is_over: bool,
}

/// The client's latest request, which is the engine's committed history.
struct Latest {
    request: Arc<Request>,
    arrived: Instant,
    /// The time between the previous answer and this request.
    away: Duration,
    /// How much earlier the same request was sent as a lookahead, or would have been.
    lead: Option<Duration>,
    outcome: Option<Arc<Outcome>>,
}

impl Latest {
    fn new(Arrival { request, at, .. }: Arrival, away: Duration, lead: Option<Duration>) -> Self {
        Self { request, arrived: at, away, lead, outcome: None }
    }
}

impl Conversation {
    fn new(shared: Arc<Shared>, number: u64, channel: Arc<Channel>, first: Arrival) -> Self {
        let (request, mut settings) = (&first.request, shared.settings.clone());
        let turns = request.turns_from(0);
        settings.origin.turns = turns.iter().filter(|turn| turn.speaker == Speaker::Actor).count();
        settings.origin.steps = turns.iter().map(|turn| turn.actions.len()).sum();
        let tenant = shared.tenants.of(request);
        let mut format = lock(&tenant).format.clone();
        format.learn(&request.body, None);
        let clock = Clock::starting_at(first.at.elapsed());
        let mut conversation = Self {
            dispatcher: Dispatcher::new(settings, shared.looks_ahead, clock, Inbox::default()),
            driver: ProxyDriver {
                lookaheads: Lookaheads::new(shared.clone(), channel.clone()),
                tools: ClientTools { awaited: None },
                drafter: None,
                transcript: Transcript::new(request, turns, shared.is_stored),
            },
            began: first.at,
            latest: Latest::new(first, Duration::ZERO, None),
            is_between_turns: true,
            is_over: false,
            shared,
            number,
            channel,
            tenant,
            format,
        };
        conversation.resume();
        conversation
    }

    fn read(&mut self, update: Update) {
        match update {
            Update::Arrived(arrival) => self.arrived(arrival),
            Update::Ended(id, outcome) => {
                self.driver.lookaheads.ended(id, &outcome, &mut self.driver.transcript);
                self.heed_rate_limit(&outcome);
                self.answered(id, &outcome);
            }
            Update::Served { arrived, outcome, was_early } if arrived == self.latest.arrived => {
                self.served(outcome, was_early)
            }
            Update::Served { .. } => {}
            Update::End => self.is_over = true,
        }
    }

    fn arrived(&mut self, arrival: Arrival) {
        let (request, is_predicted) = (arrival.request.clone(), arrival.predicted_by.is_some());
        let since = arrival.predicted_by.and_then(|id| self.driver.lookaheads.since(id));
        let answer = self.latest.outcome.as_ref().and_then(|outcome| outcome.answer.as_ref());
        self.format.learn(&request.body, answer.map(|answer| (&self.latest.request.body, answer)));
        lock(&self.tenant).format = self.format.clone();

        let last_answer = request.body.answers().next_back();
        let mut turns = request.turns_from(last_answer.unwrap_or_default()).into_iter();
        let away = self.driver.transcript.since_answer(arrival.at - self.began).unwrap_or_default();
        // The wait counts as a user's only after a turn without calls.
        let mut wait = self.is_between_turns.then_some(away);
        self.finish_turn(turns.next().unwrap_or_default());
        let has_more = turns.len() > 0;
        for turn in turns {
            self.commit(Turn { seconds: wait.take().map(|wait| wait.as_secs_f64()), ..turn });
        }
        self.driver.lookaheads.advance();
        self.driver.lookaheads.own = None;
        if !is_predicted && (has_more || self.driver.lookaheads.has_built_current()) {
            self.tell(Input::Steer);
        }
        let lead = since.map(|since| arrival.at.saturating_duration_since(since));
        (self.driver.lookaheads.not_before, self.latest) =
            (arrival.at, Latest::new(arrival, away, lead));
        if let Some((request, Event::Ask { turn, .. })) = self.driver.lookaheads.take_unsent() {
            self.driver.lookaheads.own = Some(request);
            let ask = Event::Ask { request, turn, ahead: 0, chance: 1.0 };
            self.driver.transcript.log(ask, self.began.elapsed().as_secs_f64());
        }
        self.resume();
    }

    /// Gives the engine the results of the last answer's calls, from the turn that the client sent back.
    fn finish_turn(&mut self, turn: Turn) {
        for Action { call, result, .. } in &turn.actions {
            if let Some(result) = result.clone()
                && self.driver.tools.awaited.take_if(|awaited| awaited == call).is_some()
            {
                self.tell(Input::Ran(result));
            }
        }
        // The client has changed the turn, or left a call unanswered.
        if !self.is_between_turns {
            self.tell(Input::End);
            self.commit(turn);
            self.end_turn();
        }
    }

    fn resume(&mut self) {
        self.driver.transcript.totals.requests += 1;
        self.throttle();
        let latest = self.shared.trainer.latest(self.latest.request.tenant);
        self.driver.drafter.take_if(|drafter| !Arc::ptr_eq(&drafter.trained, &latest));
        self.is_between_turns = false;
        self.tell(Input::Resume);
        self.train();
    }

    fn served(&mut self, outcome: Arc<Outcome>, was_early: bool) {
        self.heed_rate_limit(&outcome);
        // The client has left or got an error. If it tries again, that begins a new conversation.
        if outcome.answer.is_none() {
            self.is_over = true;
            return;
        }
        let least_gain = outcome.took.mul_f64(LEAST_GAIN);
        if self.latest.away < least_gain {
            self.driver.lookaheads.not_before = Instant::now() + least_gain.max(GRACE);
        }
        let saved = self.latest.lead.map(|lead| lead.min(outcome.took));
        // A guess that was right but whose request failed is no hit.
        let is_hit = was_early || !self.driver.lookaheads.has_built_current();
        if let Some(saved) = saved.filter(|_| is_hit) {
            lock(&self.tenant).note_hit(saved.div_duration_f64(outcome.took).min(1.0));
        }
        let saved = saved.filter(|_| was_early);
        self.driver.transcript.note_answer(&outcome, saved, self.began.elapsed());
        self.latest.outcome = Some(outcome.clone());
        match self.driver.lookaheads.own.take() {
            Some(own) => self.answered(own, &outcome),
            // The engine has had this answer already, and there were no calls to wait for.
            None if self.is_between_turns => self.time_last_turn(),
            None => {}
        }
        self.train();
        self.is_over |= self.driver.transcript.weight > MAX_TRANSCRIPT_WEIGHT;
    }

    fn answered(&mut self, id: RequestId, outcome: &Outcome) {
        let reply = outcome.answer.as_ref().map(|answer| self.reply(answer));
        self.tell(Input::Answered(id, reply.ok_or_else(String::new)));
    }

    /// Returns the part of an answer that the client sends back to the model.
    fn reply(&self, answer: &Answer) -> Reply {
        let reasoning = self.format.reasoning(answer).cloned().map(Arc::new);
        Reply { text: self.format.prose(answer).into(), reasoning, calls: answer.calls.clone() }
    }

    fn heed_rate_limit(&mut self, outcome: &Outcome) {
        if let Some(wait) = outcome.rate_limit {
            lock(&self.tenant).note_rate_limit(wait);
            self.throttle();
        }
    }

    fn throttle(&mut self) {
        let pause = lock(&self.tenant).remaining_pause();
        pause.into_iter().for_each(|pause| self.tell(Input::Throttled(pause)));
    }

    fn send_held(&mut self) {
        loop {
            let (base, now) = (&self.latest.request, self.began.elapsed());
            let ProxyDriver { lookaheads, transcript, .. } = &mut self.driver;
            let failed = lookaheads.send_held(base, &self.format, &self.tenant, transcript, now);
            if failed.is_empty() {
                break;
            }
            failed.into_iter().for_each(|id| self.answered(id, &Outcome::default()));
        }
        lock(&self.shared.store).update(self.number, self.driver.transcript.totals);
    }

    /// Gives the engine an input, and then the drafter's answers that follow from it.
    fn tell(&mut self, input: Input) {
        let Self { shared, dispatcher, driver, .. } = self;
        let may_draft = shared.looks_ahead && !matches!(input, Input::End | Input::Throttled(_));
        if may_draft && driver.drafter.is_none() {
            let trained = shared.trainer.latest(self.latest.request.tenant);
            driver.drafter = TenantDrafter::new(trained, &driver.transcript.run);
        }
        if let Some(drafter) = &mut driver.drafter {
            drafter.needs_reasoning = self.format.needs_reasoning;
        }
        let (mut next, mut completed) = (Ok(Some(input)), None);
        while let Ok(Some(input)) = next {
            next = dispatcher.tell(input, driver).and_then(|turn| {
                completed = completed.take().or(turn);
                dispatcher.next_input(driver)
            });
        }
        self.is_over |= next.is_err();
        if let Some(turn) = completed {
            self.driver.transcript.add(Arc::unwrap_or_clone(turn));
            self.end_turn();
        }
    }

    fn end_turn(&mut self) {
        self.time_last_turn();
        (self.driver.tools.awaited, self.is_between_turns) = (None, true);
    }

    fn time_last_turn(&mut self) {
        let last = self.driver.transcript.run.turns.last_mut();
        if let (Some(turn), Some(outcome)) = (last, &self.latest.outcome) {
            let usage = outcome.answer.as_ref().and_then(|answer| answer.usage);
            turn.seconds = Some(outcome.took.as_secs_f64());
            (turn.prompt_tokens, turn.completion_tokens) =
                usage.map(|usage| (usage.prompt_tokens, usage.completion_tokens)).unzip();
        }
    }

    /// Commits a turn that did not pass through the engine.
    fn commit(&mut self, turn: Turn) {
        Dispatcher::commit(&Arc::new(turn.clone()), &mut self.driver);
        self.driver.transcript.add(turn);
    }

    fn train(&self) {
        if self.shared.looks_ahead {
            let run = &self.driver.transcript.run;
            self.shared.trainer.note(self.latest.request.tenant, self.number, run);
        }
    }

    fn close(mut self) {
        self.shared.router.remove(&self.channel);
        self.tell(Input::End);
        // Many agents end on a call, whose result no request brings.
        let answer = self.latest.outcome.as_ref().and_then(|outcome| outcome.answer.clone());
        if let Some(answer) = answer.filter(|_| !self.is_between_turns) {
            let reasoning = self.reply(&answer).reasoning;
            let actions = answer.calls.into_iter().map(|call| Action::new(call, None)).collect();
            self.commit(Turn { text: answer.text, reasoning, actions, ..Turn::default() });
            self.end_turn();
            self.train();
        }
        let mut store = lock(&self.shared.store);
        store.close(self.number, self.driver.transcript.totals);
        self.driver.transcript.store(&mut store, &self.shared.settings);
    }
}
