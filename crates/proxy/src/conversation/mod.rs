//! Drives the engine for one conversation. The client acts as the engine's environment: a call's
//! result comes with the next request.

mod lookaheads;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use runahead_drafters::Trained;
use runahead_engine::{Command, Draft, Drafter, Engine, Event, Input, Reply, RequestId};
use runahead_trajectory::{Action, Call, Speaker, Turn};
use runahead_wire::{Answer, MessageFormat};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use crate::exchange::Outcome;
use crate::lock;
use crate::request::Request;
use crate::router::{Arrival, Channel, Update};
use crate::server::Shared;
use crate::tenant::{LEAST_GAIN, Tenant};
use crate::transcript::Transcript;
use lookaheads::Lookaheads;

/// Guesses wait this long, because a client with quick tools is back within this time or within a
/// small share of a latency. A guess of those tools' results would cost a request and gain next to
/// nothing.
const GRACE: Duration = Duration::from_millis(30);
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
        if let (None, Some(grace)) =
            (&update, conversation.grace.checked_duration_since(Instant::now()))
        {
            update = within(grace).await;
        }
        if update.is_none() {
            conversation.send_held();
            update = within(QUIET).await;
        }
        if update.is_none() {
            conversation.drafter = None;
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
    engine: Engine,
    drafter: Option<(Arc<Trained>, Box<dyn Drafter>)>,
    format: MessageFormat,
    lookaheads: Lookaheads,
    transcript: Transcript,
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
    /// The time between the previous answer and this request.
    away: Duration,
    /// How much earlier the same request was sent as a lookahead, or would have been.
    lead: Option<Duration>,
    /// The engine's request that this one's outcome will answer, unless an early request answers
    /// it.
    own: Option<RequestId>,
    outcome: Option<Arc<Outcome>>,
}

impl Latest {
    fn new(Arrival { request, at, .. }: Arrival, away: Duration, lead: Option<Duration>) -> Self {
        Self { request, arrived: at, away, lead, own: None, outcome: None }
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
        let mut conversation = Self {
            engine: Engine::new(settings, shared.settings.actor_slots > 1),
            lookaheads: Lookaheads::new(shared.clone(), channel.clone()),
            transcript: Transcript::new(request, turns, shared.is_stored),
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
                self.lookaheads.ended(id, &outcome, &mut self.transcript);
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
        let since = arrival.predicted_by.and_then(|id| self.lookaheads.since(id));
        let answer = self.latest.outcome.as_ref().and_then(|outcome| outcome.answer.as_ref());
        self.format.learn(&request.body, answer.map(|answer| (&self.latest.request.body, answer)));
        lock(&self.tenant).format = self.format.clone();

        let last_answer = request.body.answers().next_back();
        let mut turns = request.turns_from(last_answer.unwrap_or_default()).into_iter();
        let away = self.transcript.since_answer(arrival.at - self.began).unwrap_or_default();
        // The wait counts as a user's only after a turn without calls.
        let mut wait = self.is_between_turns.then_some(away);
        self.finish_turn(turns.next().unwrap_or_default());
        let has_more = turns.len() > 0;
        for turn in turns {
            self.commit(Turn { seconds: wait.take().map(|wait| wait.as_secs_f64()), ..turn });
        }
        self.lookaheads.advance();
        if !is_predicted && (has_more || self.lookaheads.has_built_current()) {
            self.tell(Input::Steer);
        }
        let lead = since.map(|since| arrival.at.saturating_duration_since(since));
        (self.grace, self.latest) = (arrival.at, Latest::new(arrival, away, lead));
        if let Some((request, Event::Ask { turn, .. })) = self.lookaheads.take_unsent() {
            self.latest.own = Some(request);
            self.transcript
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
        self.transcript.totals.requests += 1;
        self.throttle();
        let latest = self.shared.trainer.latest(self.latest.request.tenant);
        self.drafter.take_if(|(trained, _)| !Arc::ptr_eq(trained, &latest));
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
            self.grace = Instant::now() + least_gain.max(GRACE);
        }
        let saved = self.latest.lead.map(|lead| lead.min(outcome.took));
        // A guess that was right but whose request failed is no hit.
        if let Some(saved) = saved.filter(|_| was_early || !self.lookaheads.has_built_current()) {
            lock(&self.tenant).note_hit(saved.div_duration_f64(outcome.took).min(1.0));
        }
        self.transcript.note_answer(&outcome, saved.filter(|_| was_early), self.began.elapsed());
        self.latest.outcome = Some(outcome.clone());
        match self.latest.own.take() {
            Some(own) => self.answered(own, &outcome),
            // The engine has had this answer already, and there were no calls to wait for.
            None if self.is_between_turns => self.time_last_turn(),
            None => {}
        }
        self.train();
        self.is_over |= self.transcript.weight > MAX_TRANSCRIPT_WEIGHT;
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
            let failed = self.lookaheads.send_held(
                base,
                &self.format,
                &self.tenant,
                &mut self.transcript,
                now,
            );
            if failed.is_empty() {
                break;
            }
            failed.into_iter().for_each(|id| self.answered(id, &Outcome::default()));
        }
        lock(&self.shared.store).update(self.number, self.transcript.totals);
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
                self.transcript.log(self.ask.take()?, now);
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
                self.transcript.log(event, now);
            }
            // No call runs early here, and a pause can end with the next request.
            _ => {}
        }
        None
    }

    fn draft(&mut self, ahead: &[Arc<Turn>]) -> Vec<Draft> {
        if self.format.needs_reasoning { Vec::new() } else { self.drafter().draft(ahead) }
    }

    fn drafter(&mut self) -> &mut dyn Drafter {
        let (_, drafter) = self.drafter.get_or_insert_with(|| {
            let (trained, run) =
                (self.shared.trainer.latest(self.latest.request.tenant), &self.transcript.run);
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
            (self.transcript.run.turns.last_mut(), &self.latest.outcome)
        {
            let usage = outcome.answer.as_ref().and_then(|answer| answer.usage);
            turn.seconds = Some(outcome.took.as_secs_f64());
            (turn.prompt_tokens, turn.completion_tokens) =
                usage.map(|usage| (usage.prompt_tokens, usage.completion_tokens)).unzip();
        }
    }

    fn commit(&mut self, turn: Turn) {
        if let Some((_, drafter)) = &mut self.drafter {
            drafter.commit(&Arc::new(turn.clone()));
        }
        self.transcript.add(turn);
    }

    fn train(&self) {
        if self.shared.settings.actor_slots > 1 {
            self.shared.trainer.note(self.latest.request.tenant, self.number, &self.transcript.run);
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
            self.end_turn(Turn { text: answer.text, reasoning, actions, ..Turn::default() });
            self.train();
        }
        let mut store = lock(&self.shared.store);
        store.close(self.number, self.transcript.totals);
        self.transcript.store(&mut store, &self.shared.settings);
    }
}
