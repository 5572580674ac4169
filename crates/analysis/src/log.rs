//! The lines of audit.jsonl.

use runahead_engine::{Fidelity, Settings, SpeculationId, Timed};
use runahead_trajectory::{Call, Speaker, Turn};
use serde::{Deserialize, Serialize};

use crate::Verdict;

/// The version of a run folder: of summary.json, tasks.csv and audit.jsonl together.
pub const FORMAT: u32 = 1;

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
        verdict: Verdict,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        evidence: String,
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

impl From<&Turn> for SerialTurn {
    fn from(turn: &Turn) -> Self {
        let tool_seconds = turn.actions.iter().map(|it| it.tool_seconds.unwrap_or(0.0)).collect();
        Self { speaker: turn.speaker, seconds: turn.seconds.unwrap_or(0.0), tool_seconds }
    }
}

/// The settings that a replay's figures depend on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub format: u32,
    pub fidelity: Fidelity,
    pub clock: String,
    pub env: String,
    /// Nothing really ran, so the speedup is an estimate and nothing is audited.
    pub estimate: bool,
    pub preset: Option<String>,
    pub drafter: String,
    pub validator: String,
    pub history: String,
    pub actor_slots: usize,
    pub tool_slots: usize,
    pub max_extra_requests: Option<f64>,
    pub max_age: f64,
    pub model_seconds: f64,
    pub assumed_tool_seconds: f64,
    pub contention: f64,
    pub token_ms: Option<f64>,
    pub folds: Option<usize>,
    pub group_by: Option<String>,
    /// A digest of the runs, the training and the files that the flags name.
    pub inputs: String,
    pub shard: Shard,
    /// How many parts of it ran at once on one machine.
    pub jobs: usize,
}

/// Every `count`th run, from the one at `index`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

impl Setup {
    /// For a live run. A replay has more to say.
    pub fn new(settings: &Settings, env: &str, drafter: String) -> Self {
        Self {
            format: FORMAT,
            fidelity: settings.fidelity,
            clock: "real".into(),
            env: env.into(),
            estimate: false,
            preset: None,
            drafter,
            validator: "traced".into(),
            history: if settings.keeps_prose { "full" } else { "calls-only" }.into(),
            actor_slots: settings.actor_slots,
            tool_slots: settings.tool_slots,
            max_extra_requests: settings.max_extra_requests,
            max_age: settings.max_age.as_secs_f64(),
            model_seconds: 0.0,
            assumed_tool_seconds: 0.0,
            contention: 0.0,
            token_ms: None,
            folds: None,
            group_by: None,
            inputs: String::new(),
            shard: Shard::default(),
            jobs: 1,
        }
    }

    /// What a figure must be quoted with.
    pub fn method(&self) -> String {
        let preset =
            self.preset.as_ref().map(|name| format!("preset {name}, ")).unwrap_or_default();
        let Self { drafter, actor_slots, tool_slots, .. } = self;
        let fidelity = serde_json::json!(self.fidelity);
        let fidelity = fidelity.as_str().unwrap_or_default();
        let unusual = [
            (self.validator != "traced").then(|| format!(", validator {}", self.validator)),
            (self.history != "full").then(|| format!(", history {}", self.history)),
            self.max_extra_requests.map(|it| format!(", at most {it} extra requests a turn")),
            (self.contention > 0.0).then(|| format!(", contention {}", self.contention)),
            self.token_ms.map(|it| format!(", {it} ms a token")),
        ];
        let unusual = String::from_iter(unusual.into_iter().flatten());
        format!(
            "{preset}drafter {drafter}, {actor_slots} actor and {tool_slots} tool slots, fidelity {fidelity}{unusual}"
        )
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
    #[serde(default)]
    pub calls_estimated: u64,
    pub serial_tokens: u64,
    /// Each request counts as the recorded turn at its position, even if it was cancelled.
    pub speculative_tokens: u64,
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
    }
}
