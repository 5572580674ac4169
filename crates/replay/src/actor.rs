//! An actor that gives each recorded turn after its recorded latency, and gives away nothing sooner.

use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use runahead_engine::{LookaheadRule, Reply, RequestId, Settings};
use runahead_runtime::{Actor, Failure, Next, Poll};
use runahead_trajectory::{Call, Speaker, Turn};

/// The answers that a request about a history that never happened is given, with their latencies.
#[derive(Clone, Default)]
pub struct Decoys(Vec<(Duration, Reply)>);

impl Decoys {
    pub fn new<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> Self {
        Self(turns.into_iter().filter(|turn| turn.speaker == Speaker::Actor).map(answer).collect())
    }
}

pub struct RecordedActor<'a> {
    turns: &'a [Turn],
    committed: usize,
    decoys: &'a Decoys,
    /// With no training, decoys come from the run's own past.
    past: Vec<&'a Turn>,
    in_flight: Vec<Request>,
    updated_at: Duration,
    /// Says whether other prose or reasoning than the recording's makes another history.
    pub rule: LookaheadRule,
    /// Whether other results do. Where tools really run, theirs stand for the recorded ones.
    pub results_matter: bool,
    /// The fraction by which each further request in flight slows all of them.
    pub contention: f64,
    pub seed: u64,
}

struct Request {
    id: RequestId,
    /// As it would be with no contention.
    left: Duration,
    reply: Reply,
}

impl<'a> RecordedActor<'a> {
    /// Each of `turns` has its latency.
    pub fn new(turns: &'a [Turn], decoys: &'a Decoys) -> Self {
        let (past, in_flight, updated_at) = Default::default();
        Self {
            turns,
            committed: 0,
            decoys,
            past,
            in_flight,
            updated_at,
            rule: Settings::default().lookahead_rule(),
            results_matter: false,
            contention: 0.0,
            seed: 0,
        }
    }

    fn recorded_after(&self, ahead: &[Arc<Turn>]) -> Option<&Turn> {
        let (next, passed) =
            self.turns.get(self.committed..=self.committed + ahead.len())?.split_last()?;
        let results = |turn: &Turn| {
            Vec::from_iter(turn.actions.iter().map(|it| it.result.clone().unwrap_or_default()))
        };
        let happened = |(guessed, recorded): (&Arc<Turn>, &Turn)| {
            recorded.speaker == Speaker::Actor
                && guessed.calls().eq(recorded.calls())
                && self.rule.reads_alike(guessed, recorded)
                && (!self.results_matter || results(guessed) == results(recorded))
        };
        (next.speaker == Speaker::Actor && ahead.iter().zip(passed).all(happened)).then_some(next)
    }

    /// Seeded by the request alone, so that one request's being right changes no other's decoy.
    fn decoy(&self, request: RequestId) -> (Duration, Reply) {
        let mut random = SmallRng::seed_from_u64(self.seed.wrapping_add(request.0));
        let decoy = match &self.decoys.0[..] {
            [] => self.past.choose(&mut random).copied().map(answer),
            decoys => decoys.choose(&mut random).cloned(),
        };
        decoy.unwrap_or((Duration::from_secs(1), Reply::default()))
    }

    fn slowdown(&self) -> f64 {
        1.0 + self.contention * self.in_flight.len().saturating_sub(1) as f64
    }

    fn advance(&mut self, now: Duration) {
        let passed = now.saturating_sub(self.updated_at);
        let progress = if self.contention > 0.0 {
            passed.div_f64(self.slowdown()) + Duration::from_nanos(1)
        } else {
            passed
        };
        self.in_flight
            .iter_mut()
            .for_each(|request| request.left = request.left.saturating_sub(progress));
        self.updated_at = self.updated_at.max(now);
    }
}

impl Actor for RecordedActor<'_> {
    fn next(&mut self) -> Result<Next, Failure> {
        Ok(match self.turns.get(self.committed) {
            None => Next::End,
            Some(turn) if turn.speaker == Speaker::Actor => Next::Actor,
            Some(turn) => Next::Other(turn.clone()),
        })
    }

    fn ask(&mut self, id: RequestId, ahead: &[Arc<Turn>], now: Duration) {
        self.advance(now);
        let (left, reply) = self.recorded_after(ahead).map_or_else(|| self.decoy(id), answer);
        self.in_flight.push(Request { id, left, reply });
    }

    fn cancel(&mut self, id: RequestId, now: Duration) {
        self.advance(now);
        self.in_flight.retain(|request| request.id != id);
    }

    fn poll(&mut self, now: Duration) -> Poll {
        self.advance(now);
        match self.in_flight.iter().enumerate().min_by_key(|(_, request)| request.left) {
            None => Poll::Idle,
            Some((_, first)) if !first.left.is_zero() => {
                Poll::DueAt(now + first.left.mul_f64(self.slowdown()))
            }
            Some((index, _)) => {
                let Request { id, reply, .. } = self.in_flight.remove(index);
                Poll::Ready(id, reply)
            }
        }
    }

    /// The replay goes on along the recording, whatever the macro says.
    fn assume(&mut self, _: Vec<Call>) -> Reply {
        self.turns.get(self.committed).map(|turn| answer(turn).1).unwrap_or_default()
    }

    fn commit(&mut self, _: &Arc<Turn>) {
        self.past.extend(self.turns.get(self.committed).filter(|it| it.speaker == Speaker::Actor));
        self.committed += 1;
    }
}

fn answer(turn: &Turn) -> (Duration, Reply) {
    let reply = Reply {
        text: turn.text.clone(),
        reasoning: turn.reasoning.clone(),
        calls: turn.calls().cloned().collect(),
    };
    (Duration::from_secs_f64(turn.seconds.unwrap_or(0.0)), reply)
}
