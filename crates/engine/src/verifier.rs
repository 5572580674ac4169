//! Serves the calls of a confirmed turn, in order: each from a verified speculation, or natively.

use std::time::Duration;

use runahead_trajectory::{Action, Call, Observation, ServedFrom};

use crate::pool::{Pool, Speculation};
use crate::{Command, Event, Finished, Miss, Reason, Settings, SpeculationId};

/// A speculation that may be committed. Only the verifier makes one: for the very call that the
/// actor asked for next, once the environment has found its record complete and its inputs unchanged.
#[must_use]
#[derive(Debug)]
pub struct Verified {
    id: SpeculationId,
    finished: Finished,
}

impl Verified {
    pub fn id(&self) -> SpeculationId {
        self.id
    }

    pub fn finished(&self) -> &Finished {
        &self.finished
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Choosing,
    /// The speculation is promoted, and still running.
    Awaiting(SpeculationId),
    Validating(SpeculationId),
    Committing(SpeculationId),
    Running,
}

pub(crate) struct Verifier {
    turn: usize,
    calls: Vec<Call>,
    pub(crate) served: Vec<Action>,
    phase: Phase,
    since: Duration,
    is_early: bool,
}

impl Verifier {
    pub(crate) fn new(turn: usize, calls: Vec<Call>, is_early: bool, now: Duration) -> Self {
        Self { turn, calls, served: Vec::new(), phase: Phase::Choosing, since: now, is_early }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.served.len() == self.calls.len()
    }

    /// Returns the speculation that the actor is waiting for.
    pub(crate) fn current(&self) -> Option<SpeculationId> {
        match self.phase {
            Phase::Awaiting(id) | Phase::Validating(id) | Phase::Committing(id) => Some(id),
            Phase::Choosing | Phase::Running => None,
        }
    }

    /// Moves the current call on, unless it waits for the environment.
    pub(crate) fn proceed(
        &mut self,
        pool: &mut Pool,
        settings: &Settings,
        now: Duration,
        out: &mut Vec<Command>,
    ) {
        if let Phase::Awaiting(id) = self.phase {
            match pool.get(id) {
                Some(speculation) if speculation.finished.is_none() => return,
                Some(_) => return self.validate(id, out),
                None => self.phase = Phase::Choosing,
            }
        }
        let Some(call) =
            self.calls.get(self.served.len()).filter(|_| self.phase == Phase::Choosing).cloned()
        else {
            return;
        };
        let is_too_old =
            |early: &Speculation| early.call == call && now - early.forked_at > settings.max_age;
        let evidence = format!("forked over {:?} ago", settings.max_age);
        pool.reject_where(is_too_old, &Miss::passing(Reason::TooOld, evidence), out);
        let candidates = || pool.iter().rev().filter(|early| early.call == call);
        if let Some(ready) =
            candidates().find(|early| early.finished.is_some() && pool.stands_alone(early.id))
        {
            self.validate(ready.id, out);
        } else if let Some(&Speculation { id, .. }) =
            candidates().find(|early| early.finished.is_none() && early.parents.is_empty())
        {
            self.phase = Phase::Awaiting(id);
            out.extend([Command::Log(Event::Promote { id }), Command::Promote(id)]);
        } else {
            self.phase = Phase::Running;
            out.push(Command::Run { call, is_early: self.is_early });
        }
    }

    fn validate(&mut self, id: SpeculationId, out: &mut Vec<Command>) {
        self.phase = Phase::Validating(id);
        out.push(Command::Validate(id));
    }

    pub(crate) fn validated(
        &mut self,
        outcome: Result<(), Miss>,
        pool: &mut Pool,
        out: &mut Vec<Command>,
    ) {
        let Phase::Validating(id) = self.phase else { return };
        match (outcome, pool.get(id)) {
            (Ok(()), Some(Speculation { call, crossed, finished: Some(finished), .. })) => {
                let (call, crossed, verified) =
                    (call.clone(), crossed.clone(), Verified { id, finished: finished.clone() });
                out.push(Command::Log(Event::Accept { id, step: pool.steps, call, crossed }));
                out.push(Command::Commit { verified, is_early: self.is_early });
                self.phase = Phase::Committing(id);
            }
            (Ok(()), _) => self.phase = Phase::Choosing,
            (Err(miss), _) => self.missed(id, miss, pool, out),
        }
    }

    /// Returns the speculation if it took effect.
    pub(crate) fn committed(
        &mut self,
        outcome: Result<(), Miss>,
        pool: &mut Pool,
        now: Duration,
        out: &mut Vec<Command>,
    ) -> Option<SpeculationId> {
        let Phase::Committing(id) = self.phase else { return None };
        if let Err(miss) = outcome {
            self.missed(id, miss, pool, out);
            return None;
        }
        let finished = pool
            .get(id)
            .and_then(|early| early.finished.as_ref())
            .expect("nothing rejects it while it is committed");
        self.serve(finished.result.clone(), ServedFrom::Speculation, pool, now, out);
        Some(id)
    }

    pub(crate) fn ran(
        &mut self,
        result: Observation,
        pool: &Pool,
        now: Duration,
        out: &mut Vec<Command>,
    ) {
        if self.phase == Phase::Running {
            self.serve(result, ServedFrom::Native, pool, now, out);
        }
    }

    fn missed(&mut self, id: SpeculationId, miss: Miss, pool: &mut Pool, out: &mut Vec<Command>) {
        pool.miss(id, miss, out);
        self.phase = Phase::Choosing;
    }

    fn serve(
        &mut self,
        result: Observation,
        from: ServedFrom,
        pool: &Pool,
        now: Duration,
        out: &mut Vec<Command>,
    ) {
        let (call, seconds) =
            (self.calls[self.served.len()].clone(), (now - self.since).as_secs_f64());
        let reason = (from == ServedFrom::Native)
            .then(|| pool.last_miss(&call).unwrap_or(Reason::NotSpeculated).name().into());
        out.push(Command::Log(Event::Serve {
            turn: self.turn,
            step: pool.steps,
            call: call.clone(),
            from,
            seconds,
            reason,
        }));
        self.served.push(Action {
            call,
            result: Some(result),
            tool_seconds: Some(seconds),
            served_from: Some(from),
        });
        (self.phase, self.since, self.is_early) = (Phase::Choosing, now, false);
    }
}
