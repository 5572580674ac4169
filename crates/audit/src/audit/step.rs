//! Defines the steps that the audit is given, and the judgements that it returns.

use std::ops::Range;
use std::time::SystemTime;

use runahead_runtime::State;
use runahead_trajectory::Observation;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::noise::Excuse;

/// A command that passed its time limit has this exit code.
pub const TIMED_OUT: i32 = 124;

/// A step is one call of a run, with its result and the state after it.
#[derive(Debug, Clone)]
pub struct Step {
    pub result: Observation,
    pub state: State,
    /// The call ran within this span, which reaches from the start of its run to its own end.
    pub span: Range<SystemTime>,
    /// The model took over a second before this call, so the call's mtimes belong in a new second.
    pub follows_pause: bool,
    /// Some speculation had been started before this call.
    pub follows_speculation: bool,
    /// The result came from a speculation.
    pub is_served: bool,
}

impl Step {
    /// Describes a call that has just ended, in a serial run that began at `started`.
    pub fn new(result: Observation, state: State, started: SystemTime) -> Self {
        let (follows_pause, follows_speculation, is_served) = Default::default();
        let span = started..SystemTime::now();
        Self { result, state, span, follows_pause, follows_speculation, is_served }
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    /// The step was run again this many times, alone or as part of a whole serial run.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reruns: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// This records what one rule excused in a step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Excused {
    pub rule: Excuse,
    /// The rule covered this many parts of the step. The output is a part, and so is each file.
    pub parts: usize,
    /// The evidence describes the first of those differences.
    pub evidence: String,
}

impl Judgement {
    /// Returns the judgement of a step that was not compared at all.
    pub fn unaudited(cause: impl ToString) -> Self {
        Self {
            verdict: Verdict::Unaudited,
            evidence: cause.to_string(),
            excuses: Vec::new(),
            reruns: 0,
        }
    }
}
