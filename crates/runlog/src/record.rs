//! The lines of audit.jsonl.

use runahead_audit::Judgement;
use runahead_engine::{Settings, SpeculationId, Timed};
use runahead_trajectory::{Call, Speaker, Trajectory, Turn};
use serde::{Deserialize, Serialize};

use crate::{Setup, ceiling_seconds};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// The id of the run that it is about. The first line, with the settings, has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub run: String,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Record {
    /// An event of the speculative arm.
    Engine(Timed),
    Note(Note),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Note {
    Settings(Box<Setup>),
    /// `speculation` is absent for a call that ran natively.
    Verdict {
        step: usize,
        call: Call,
        #[serde(flatten)]
        judgement: Judgement,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        speculation: Option<SpeculationId>,
        /// It was committed although another step had written since its fork.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        crossed_write: bool,
        /// It was a user's call.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_user: bool,
    },
    /// How the serial arm spent its time.
    Serial {
        turns: Vec<SerialTurn>,
    },
    /// A run's last line.
    End {
        #[serde(flatten)]
        identity: Box<Identity>,
        #[serde(flatten)]
        measures: Measures,
    },
    /// An input that could not be read, or a run that could not be finished.
    Failure {
        source: String,
        cause: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SerialTurn {
    pub speaker: Speaker,
    pub seconds: f64,
    pub tool_seconds: Vec<f64>,
}

impl Record {
    /// Returns the two lines that end a run. `serial` are its turns with their times in a serial run.
    pub fn last_of_run(serial: &[Turn], identity: Identity, measures: Measures) -> [Self; 2] {
        let rounded = |seconds: Option<f64>| (seconds.unwrap_or(0.0) * 1e6).round() / 1e6;
        let turns = serial.iter().map(|turn| SerialTurn {
            speaker: turn.speaker,
            seconds: rounded(turn.seconds),
            tool_seconds: turn.actions.iter().map(|action| rounded(action.tool_seconds)).collect(),
        });
        let end = Note::End { identity: identity.into(), measures };
        [Note::Serial { turns: turns.collect() }, end].map(Self::Note)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub source: String,
    pub model: Option<String>,
    pub domain: Option<String>,
    pub task: String,
    pub trial: Option<u32>,
    pub success: Option<bool>,
    pub fold: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
}

impl Identity {
    /// `source` is the log that the run came from, or the driver that ran it.
    pub fn of(run: &Trajectory, source: String) -> Self {
        let (model, domain, task) = (run.model.clone(), run.domain.clone(), run.task.clone());
        Self {
            source,
            model,
            domain,
            task,
            trial: run.trial,
            success: run.success,
            ..Self::default()
        }
    }
}

/// How a live run ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: String,
    pub status_detail: String,
    pub tokens: Tokens,
}

/// Prompt and completion tokens, by what they were spent on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub turns: u64,
    /// Of those, the ones whose request was sent early.
    pub lookahead_used: u64,
    /// Requests whose answers were not used.
    pub lookahead_wasted: u64,
    pub drafters: u64,
    pub compaction: u64,
}

impl Tokens {
    pub fn total(&self) -> u64 {
        self.turns + self.lookahead_wasted + self.drafters + self.compaction
    }
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.turns += other.turns;
        self.lookahead_used += other.lookahead_used;
        self.lookahead_wasted += other.lookahead_wasted;
        self.drafters += other.drafters;
        self.compaction += other.compaction;
    }
}

/// What is known of a run besides the events of its speculative arm.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Measures {
    pub serial_seconds: f64,
    pub speculative_seconds: f64,
    /// With every guess right and every tool free.
    pub ceiling_seconds: f64,
    /// The recorded latency of the turns at which a macro diverged.
    pub diverged_seconds: f64,
    pub tool_seconds: f64,
    /// Of the serial arm's tool time, that of commands that sleep or that timed out.
    pub waiting_seconds: f64,
    /// What the speculative arm waited for those same commands.
    pub waiting_seconds_left: f64,
    pub results_recorded: u64,
    pub results_matching: u64,
    /// Turns whose latency the log did not give.
    pub turns_estimated: u64,
    /// Calls that did not run, and whose duration the log did not give.
    pub calls_estimated: u64,
    pub serial_tokens: u64,
    /// Each request counts as the recorded turn at its position, even if it was cancelled.
    pub speculative_tokens: u64,
    /// Turns with calls whose prose voids any lookahead on them.
    #[serde(default)]
    pub turns_ruled_out_by_prose: u64,
    /// The same for reasoning. A turn with both counts under each.
    #[serde(default)]
    pub turns_ruled_out_by_reasoning: u64,
}

impl Measures {
    /// Measures all that follows from the turns of a serial run, which carry their latencies and tool
    /// times. The other fields are zero.
    pub fn of_serial_turns(turns: &[Turn], settings: &Settings) -> Self {
        let ruled_out = settings.lookahead_rule().ruled_out(turns);
        let by_actor = turns.iter().filter(|turn| turn.speaker == Speaker::Actor);
        let tool_seconds =
            by_actor.flat_map(|turn| &turn.actions).flat_map(|action| action.tool_seconds);
        let tool_seconds = tool_seconds.fold(0.0, |sum, seconds| sum + seconds);
        Self {
            serial_seconds: tool_seconds + turns.iter().flat_map(|turn| turn.seconds).sum::<f64>(),
            tool_seconds,
            ceiling_seconds: ceiling_seconds(turns, settings),
            turns_ruled_out_by_prose: ruled_out.by_prose,
            turns_ruled_out_by_reasoning: ruled_out.by_reasoning,
            ..Self::default()
        }
    }
}

impl std::ops::AddAssign for Measures {
    fn add_assign(&mut self, other: Self) {
        self.serial_seconds += other.serial_seconds;
        self.speculative_seconds += other.speculative_seconds;
        self.ceiling_seconds += other.ceiling_seconds;
        self.diverged_seconds += other.diverged_seconds;
        self.tool_seconds += other.tool_seconds;
        self.waiting_seconds += other.waiting_seconds;
        self.waiting_seconds_left += other.waiting_seconds_left;
        self.results_recorded += other.results_recorded;
        self.results_matching += other.results_matching;
        self.turns_estimated += other.turns_estimated;
        self.calls_estimated += other.calls_estimated;
        self.serial_tokens += other.serial_tokens;
        self.speculative_tokens += other.speculative_tokens;
        self.turns_ruled_out_by_prose += other.turns_ruled_out_by_prose;
        self.turns_ruled_out_by_reasoning += other.turns_ruled_out_by_reasoning;
    }
}
