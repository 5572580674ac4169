//! The flags of `runahead run`.

use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::{Map, Value};

use crate::flags::{History, assignment, between, not_negative, positive, share};

#[derive(clap::Parser)]
#[command(name = "runahead run", args_override_self = true)]
pub(crate) struct Arguments {
    /// What the agent is to do; with --resume, something more to tell it
    pub(super) task: Option<String>,
    /// A TOML file whose keys are these flags; the command line outranks it
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// The run folder to write [default: a new one under ~/.local/state/runahead]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Go on with the run in --out; no call that it has made runs again
    #[arg(long)]
    pub(super) resume: bool,
    /// The name that runs of this task share [default: the task's text]
    #[arg(long, value_name = "NAME")]
    pub(super) task_name: Option<String>,
    /// Keep the live log off stderr
    #[arg(long)]
    pub(super) quiet: bool,
    /// Export spans to this OTLP/HTTP endpoint, such as http://localhost:4318/v1/traces
    #[arg(long, value_name = "URL")]
    pub(super) otlp: Option<String>,
    #[command(flatten, next_help_heading = "Model")]
    pub(super) model: Model,
    #[command(flatten, next_help_heading = "Tools")]
    pub(super) tools: Tools,
    #[command(flatten, next_help_heading = "Speculation")]
    pub(super) method: Method,
    #[command(flatten, next_help_heading = "Limits")]
    pub(super) limits: Limits,
}

#[derive(clap::Args)]
pub(super) struct Model {
    /// Where the API is; the key comes from OPENAI_API_KEY or ANTHROPIC_API_KEY
    #[arg(long, value_name = "URL")]
    pub(super) base_url: Option<String>,
    #[arg(long, value_name = "NAME")]
    pub(super) model: Option<String>,
    /// The protocol [default: messages for Anthropic's host, else chat]
    #[arg(long, value_enum)]
    pub(super) api: Option<ApiName>,
    /// The start of the system prompt, in place of the built-in one
    #[arg(long, value_name = "TEXT")]
    pub(super) system: Option<String>,
    /// The most tokens in one answer
    #[arg(long, value_name = "N")]
    pub(super) max_output_tokens: Option<u32>,
    /// Further fields for each request, such as '{"temperature": 0}'
    #[arg(long, value_name = "JSON", value_parser = object)]
    pub(super) extra_body: Option<Map<String, Value>>,
    /// How often a failed request is tried again
    #[arg(long, value_name = "N", default_value_t = 4)]
    pub(super) retries: u32,
    /// The longest wait for the next piece of an answer
    #[arg(long, value_name = "SECONDS", default_value_t = 300.0, value_parser = positive)]
    pub(super) inference_timeout: f64,
}

#[derive(clap::Args)]
pub(super) struct Tools {
    /// The folder that the agent works in and changes
    #[arg(long, value_name = "DIR")]
    pub(super) workspace: Option<PathBuf>,
    /// Let real commands use the network; guessed ones never can
    #[arg(long)]
    pub(super) network: bool,
    /// Set a variable for commands and MCP servers (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub(super) tool_env: Vec<(String, String)>,
    /// An MCP server: a command, or an http(s) URL (repeatable)
    #[arg(long, value_name = "NAME=ADDRESS", value_parser = assignment)]
    pub(super) mcp: Vec<(String, String)>,
    /// Work in a worker's environment instead of a workspace
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["workspace", "network", "audit_rate", "resume"])]
    pub(super) worker: Option<String>,
    /// The JSON that the worker builds its starting state from
    #[arg(long, value_name = "FILE", requires = "worker")]
    pub(super) setup: Option<PathBuf>,
    /// A TOML file with the gate's rules, and the bars and limits of speculation
    #[arg(long, value_name = "FILE")]
    pub(super) policy: Option<PathBuf>,
    /// A command that sees each turn, and may add to or replace its results
    #[arg(long, value_name = "COMMAND")]
    pub(super) hook: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Method {
    /// Requests in flight at once; above 1 allows lookahead, which costs tokens
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = between(1, 256))]
    pub(super) actor_slots: usize,
    /// Calls running early at once; 0 makes a serial run
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = between(0, 64))]
    pub(super) tool_slots: usize,
    /// The most requests beyond a serial run's, per turn
    #[arg(long, value_name = "F", value_parser = not_negative)]
    pub(super) max_extra_requests: Option<f64>,
    /// What may differ from a serial run
    #[arg(long, value_enum, value_name = "NAME", default_value_t = FidelityName::Exact)]
    pub(super) fidelity: FidelityName,
    /// What of the model's turns returns to its context
    #[arg(long, value_enum, value_name = "NAME", default_value_t = History::Full)]
    pub(super) history: History,
    /// `none` makes a serial run
    #[arg(long, value_enum, value_name = "NAME", default_value_t = DrafterName::Default)]
    pub(super) drafter: DrafterName,
    /// Logs for the drafter to learn from (repeatable)
    #[arg(long, value_name = "PATH")]
    pub(super) train: Vec<PathBuf>,
    /// Learn from the runs in this file too, and add this run to it
    #[arg(long, value_name = "FILE")]
    pub(super) memory: Option<PathBuf>,
    /// A small model that drafts chains of calls
    #[arg(long, value_name = "NAME")]
    pub(super) drafter_model: Option<String>,
    /// Its Chat Completions API, with the key RUNAHEAD_DRAFTER_API_KEY [default: the actor's API and key]
    #[arg(long, value_name = "URL", requires = "drafter_model")]
    pub(super) drafter_base_url: Option<String>,
    /// While the model writes, ask it for its call and run that if it is confident
    #[arg(long)]
    pub(super) self_probe: bool,
    /// The share of accepted speculations that are run again on a copy, and compared
    #[arg(long, value_name = "F", value_parser = share)]
    pub(super) audit_rate: Option<f64>,
    /// Serve no result from a fork older than this
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0, value_parser = not_negative)]
    pub(super) max_age: f64,
}

#[derive(clap::Args)]
pub(super) struct Limits {
    /// The most turns of the model
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = between(1, 1_000_000))]
    pub(super) max_turns: usize,
    /// The most tokens of all requests together
    #[arg(long, value_name = "N")]
    pub(super) token_budget: Option<u64>,
    /// The model's context; the history is compacted at 80% of it [default: when the server says it is full]
    #[arg(long, value_name = "N")]
    pub(super) context_tokens: Option<u64>,
    /// End after this many turns in a row in which every call failed
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = between(1, 1_000_000))]
    pub(super) max_tool_errors: usize,
    /// How many turns in a row may be sent back for a malformed call
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub(super) schema_retries: usize,
    /// The time limit of a call [default: the policy's, else 600]
    #[arg(long, value_name = "SECONDS", value_parser = positive)]
    pub(super) tool_timeout: Option<f64>,
    /// End once this many calls have timed out
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = between(1, 1_000_000))]
    pub(super) max_tool_timeouts: usize,
    /// The model sees the start and the end of a longer result
    #[arg(long, value_name = "N", default_value_t = 30_000, value_parser = between(100, 64 << 20))]
    pub(super) max_output_bytes: usize,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum ApiName {
    /// OpenAI Chat Completions
    Chat,
    /// OpenAI Responses
    Responses,
    /// Anthropic Messages
    Messages,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum FidelityName {
    Exact,
    Actions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum DrafterName {
    Default,
    None,
}

fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}
