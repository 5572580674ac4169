//! What the audit is given, and what it gives back.

use std::ops::Range;
use std::time::SystemTime;

use runahead_runtime::State;
use runahead_trajectory::Observation;
use serde::{Deserialize, Serialize};

use crate::noise::Excuse;

/// The exit code of a command that passed its time limit.
pub const TIMED_OUT: i32 = 124;

/// One call of a run.
#[derive(Debug, Clone)]
pub struct Step {
    pub result: Observation,
    pub state: State,
    /// When it can have run: from the start of its run until its own end.
    pub span: Range<SystemTime>,
    /// A model's latency of over a second came before it, so its mtimes belong in a new second.
    pub follows_pause: bool,
    /// Some speculation had been started by then.
    pub follows_speculation: bool,
    /// Its result came from a speculation.
    pub is_served: bool,
}

impl Step {
    /// A call that has just ended, in a serial run that began at `started`.
    pub fn new(result: Observation, state: State, started: SystemTime) -> Self {
        let (follows_pause, follows_speculation, is_served) = Default::default();
        Self {
            result,
            state,
            span: started..SystemTime::now(),
            follows_pause,
            follows_speculation,
            is_served,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    Noise,
    FalseAccept,
    Unaudited,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub evidence: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excuses: Vec<Excused>,
    /// How often the step was run again, alone or as part of a whole serial run.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reruns: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// What one rule excused in a step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Excused {
    pub rule: Excuse,
    /// How many parts of the step it covered. The output is a part, and so is each file.
    pub parts: usize,
    /// The first of those differences.
    pub evidence: String,
}
