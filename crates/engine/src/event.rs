//! The one stream from which logs, timelines and summaries are made.

use runahead_trajectory::{Call, ServedFrom};
use serde::{Deserialize, Serialize};

use crate::{RequestId, SpeculationId};

/// `turn` counts the actor's turns from 0. `step` counts all calls from 0, a user's too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// `ahead` is the number of guessed turns in the prompt: 0 on the committed path.
    Ask {
        request: RequestId,
        turn: usize,
        ahead: usize,
        chance: f64,
    },
    Answer {
        request: RequestId,
    },
    Cancel {
        request: RequestId,
    },
    /// The actor's answer for a turn is final. `rank` is its place among the drafts, from 0.
    Confirm {
        turn: usize,
        request: RequestId,
        calls: usize,
        rank: Option<usize>,
    },
    /// A turn is taken from a macro. It `diverged` if the actor is known to have done otherwise.
    MacroStep {
        turn: usize,
        calls: Vec<Call>,
        diverged: bool,
    },
    Speculate {
        id: SpeculationId,
        call: Call,
        parents: Vec<SpeculationId>,
        chance: f64,
    },
    Finish {
        id: SpeculationId,
        read_from: Vec<SpeculationId>,
    },
    Promote {
        id: SpeculationId,
    },
    /// `crossed` lists the steps since its fork that were not its own parents.
    Accept {
        id: SpeculationId,
        step: usize,
        call: Call,
        crossed: Vec<usize>,
    },
    /// It follows an `accept` of the same id where the commit then changed nothing.
    Reject {
        id: SpeculationId,
        call: Call,
        reason: String,
        evidence: String,
    },
    /// A model or a program that drafts is asked.
    DrafterRequest,
    /// Such a request gave nothing.
    DrafterFailure {
        cause: String,
    },
    /// A recorded user takes this long over their turn, from now.
    Wait {
        seconds: f64,
    },
    /// The actor has a call's result, `seconds` after its turn in the queue came.
    Serve {
        turn: usize,
        step: usize,
        call: Call,
        from: ServedFrom,
        seconds: f64,
        /// Why it ran natively.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timed {
    /// Seconds since the run began.
    pub at: f64,
    #[serde(flatten)]
    pub event: Event,
}
