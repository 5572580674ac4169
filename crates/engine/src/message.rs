//! What goes into the engine and what comes out.

use std::sync::Arc;
use std::time::Duration;

use runahead_trajectory::{Call, Observation, Turn};
use serde_json::Value;

use crate::{Draft, DrafterReport, Event, Guess, Verified};

pub type RequestId = u64;
pub type SpeculationId = u64;
/// Ties a drafter's answer to its question.
pub type Ticket = u64;

/// One answer of the actor.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub reasoning: Option<Arc<Value>>,
    pub calls: Vec<Call>,
}

/// Why a speculation is not served. It is an outcome, not an error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Miss {
    pub reason: &'static str,
    pub evidence: String,
    /// A fresh fork would miss in the same way.
    pub is_lasting: bool,
}

impl Miss {
    pub fn passing(reason: &'static str, evidence: impl Into<String>) -> Self {
        Self { reason, evidence: evidence.into(), is_lasting: false }
    }

    pub fn lasting(reason: &'static str, evidence: impl Into<String>) -> Self {
        Self { is_lasting: true, ..Self::passing(reason, evidence) }
    }
}

/// A speculation that ran to its end.
#[derive(Debug, Clone, PartialEq)]
pub struct Finished {
    pub result: Observation,
    /// The parents whose writes it saw.
    pub read_from: Vec<SpeculationId>,
    pub wrote: bool,
}

#[derive(Debug)]
#[non_exhaustive]
pub enum Input {
    /// It is the actor's turn: at the start, and after each [`Command::TurnDone`].
    Resume,
    /// Someone else's turn is next, or the history has been rewritten, which voids every lookahead.
    Steer,
    /// Someone else's call has run.
    Touched,
    /// Nothing more is needed: everything in flight is given up.
    End,
    Answered(RequestId, Result<Reply, String>),
    /// The calls of an unfinished answer whose arguments are complete so far.
    Streamed(RequestId, Vec<Call>),
    /// Guesses of the answer to a request, from outside the drafter.
    Hinted(RequestId, Vec<Draft>),
    /// The provider is short of room: lookahead stops for this long.
    Throttled(Duration),
    Drafted(Ticket, Vec<Draft>),
    Guessed(Ticket, Option<Guess>),
    DrafterReported(DrafterReport),
    Speculated(SpeculationId, Result<Finished, Miss>),
    Checked(SpeculationId, Result<(), Miss>),
    Validated(Result<(), Miss>),
    Committed(Result<(), Miss>),
    Ran(Observation),
    /// The time that a [`Command::WakeAt`] named has come.
    Wake,
}

/// `ahead` lists the guessed turns that follow the committed history.
#[derive(Debug)]
#[non_exhaustive]
pub enum Command {
    Ask {
        request: RequestId,
        ahead: Vec<Arc<Turn>>,
    },
    /// Take a macro's step for the actor's answer.
    Assume {
        request: RequestId,
        calls: Vec<Call>,
    },
    Cancel(RequestId),
    Draft {
        ticket: Ticket,
        ahead: Vec<Arc<Turn>>,
    },
    Guess {
        ticket: Ticket,
        ahead: Vec<Arc<Turn>>,
        calls: Vec<Call>,
    },
    /// Run a call on a fork that holds the writes of `parents`, oldest first.
    Speculate {
        id: SpeculationId,
        call: Call,
        parents: Vec<SpeculationId>,
    },
    /// It is likely enough to go before other speculations.
    Favour(SpeculationId),
    Promote(SpeculationId),
    Discard(SpeculationId),
    /// See whether a finished speculation is still worth keeping.
    Check(SpeculationId),
    /// Check a speculation's dependencies for a commit.
    Validate(SpeculationId),
    /// `is_early` says that less than the model's latency has passed since the step before.
    Commit {
        verified: Verified,
        is_early: bool,
    },
    Run {
        call: Call,
        is_early: bool,
    },
    /// A turn is committed. The engine waits for [`Input::Resume`] or [`Input::Steer`].
    TurnDone(Arc<Turn>),
    /// The committed path's own request failed.
    Fail(String),
    WakeAt(Duration),
    Log(Event),
}
