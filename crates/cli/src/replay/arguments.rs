//! The flags of `runahead replay`.

use std::path::PathBuf;

use clap::ValueEnum;

use crate::flags::{History, assignment, between, not_negative, positive};

#[derive(clap::Parser)]
pub(crate) struct Arguments {
    /// Log files or folders of them; the format is recognised from the content
    #[arg(required = true, value_name = "PATH")]
    pub(super) paths: Vec<PathBuf>,
    /// The run folder to write; it must be new or empty
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,
    /// Leave out the runs that their harness stopped at a step, cost or error limit
    #[arg(long)]
    pub(super) skip_cut_off: bool,
    /// Replay only every Nth run, from the Ith; I counts from 0
    #[arg(long, value_name = "I/N", default_value = "0/1", value_parser = super::jobs::shard, conflicts_with = "memory")]
    pub(super) shard: runahead_analysis::Shard,
    /// Keep the runs that --out holds whole, and replay the rest
    #[arg(long)]
    pub(super) resume: bool,
    /// Replay in this many processes, each on cores of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = between(1, 1024), conflicts_with = "memory")]
    pub(super) jobs: usize,
    #[command(flatten, next_help_heading = "Environment")]
    pub(super) environment: Environment,
    #[command(flatten, next_help_heading = "Method")]
    pub(super) method: Method,
    #[command(flatten, next_help_heading = "Training")]
    pub(super) training: Training,
    #[command(flatten, next_help_heading = "Time")]
    pub(super) time: Time,
}

#[derive(clap::Args)]
pub(super) struct Environment {
    /// Where calls run
    #[arg(long, value_enum, default_value_t = Env::Recorded)]
    pub(super) env: Env,
    /// The starting workspace of every run; it is copied, never changed
    #[arg(long, value_name = "DIR", conflicts_with = "workspaces")]
    pub(super) workspace: Option<PathBuf>,
    /// A folder with a workspace for each task: DIR/<task>/
    #[arg(long, value_name = "DIR")]
    pub(super) workspaces: Option<PathBuf>,
    /// An unpacked image to run in, or a folder with one for each task
    #[arg(long, value_name = "DIR")]
    pub(super) rootfs: Option<PathBuf>,
    /// Set a variable for shell commands (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub(super) tool_env: Vec<(String, String)>,
    /// Keep the speculative arm's final workspace in the run folder
    #[arg(long)]
    pub(super) keep_workspace: bool,
    /// The command that starts a worker, such as 'python -m runahead.tau2'
    #[arg(long, value_name = "COMMAND", required_if_eq("env", "worker"))]
    pub(super) worker: Option<String>,
    /// The time limit of a call [default: the log's; else 600 for a command, 30 for a worker]
    #[arg(long, value_name = "SECONDS", value_parser = positive)]
    pub(super) tool_timeout: Option<f64>,
    /// In env recorded, the duration of a call for which the log has none
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0, value_parser = not_negative)]
    pub(super) tool_seconds: f64,
    /// A TOML file that bars tools, programs or paths from speculation, and sets its limits
    #[arg(long, value_name = "FILE")]
    pub(super) policy: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct Method {
    /// A published method's settings; the other flags override them
    #[arg(long, value_enum, value_name = "NAME")]
    pub(super) preset: Option<PresetName>,
    /// What guesses the next calls [default: default]
    #[arg(long, value_enum, value_name = "NAME")]
    pub(super) drafter: Option<DrafterName>,
    /// A drafter of your own, over the line protocol of docs/drafters.md
    #[arg(long, value_name = "COMMAND", conflicts_with = "drafter")]
    pub(super) drafter_command: Option<String>,
    /// Leave a source out of the default drafter, to see what it adds (repeatable)
    #[arg(long, value_enum, value_name = "SOURCE", conflicts_with_all = ["drafter", "drafter_command", "preset"])]
    pub(super) without: Vec<SourceName>,
    /// Add a source to the default drafter (repeatable)
    #[arg(long, value_enum, value_name = "SOURCE", conflicts_with_all = ["drafter", "drafter_command", "preset"])]
    pub(super) with: Vec<SourceName>,
    /// A library from `runahead mine` [default: where macros are needed, one mined from the training runs]
    #[arg(long, value_name = "FILE")]
    pub(super) macros: Option<PathBuf>,
    /// The chains that the scripted drafter offers
    #[arg(long, value_name = "FILE", required_if_eq("drafter", "scripted"))]
    pub(super) drafts: Option<PathBuf>,
    /// Requests in flight at once, the committed path's own included; above 1 allows lookahead [default: 1]
    #[arg(long, value_name = "N", value_parser = between(1, 256))]
    pub(super) actor_slots: Option<usize>,
    /// Speculations running at once [default: 4]
    #[arg(long, value_name = "N", value_parser = between(0, 64))]
    pub(super) tool_slots: Option<usize>,
    /// The most requests beyond a serial run's, per turn
    #[arg(long, value_name = "F", value_parser = not_negative)]
    pub(super) max_extra_requests: Option<f64>,
    /// What may differ from a serial run [default: exact]
    #[arg(long, value_enum)]
    pub(super) fidelity: Option<FidelityName>,
    /// What of the actor's turns returns to its context, in both arms
    #[arg(long, value_enum, default_value_t = History::Full)]
    pub(super) history: History,
    /// The agent drops its model's reasoning from the context, so reasoning voids no lookahead
    #[arg(long)]
    pub(super) drop_reasoning: bool,
    /// When a shell speculation counts as fresh; only `traced` is sound [default: traced]
    #[arg(long, value_enum, value_name = "NAME")]
    pub(super) validator: Option<ValidatorName>,
    /// Serve no result from a fork older than this
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0, value_parser = not_negative)]
    pub(super) max_age: f64,
}

#[derive(clap::Args)]
pub(super) struct Training {
    /// Logs to learn from (repeatable); a run never learns from its own task or group
    #[arg(long, value_name = "PATH", conflicts_with = "folds")]
    pub(super) train: Vec<PathBuf>,
    /// Split the tasks into K folds, and replay each with what the others teach
    #[arg(long, value_name = "K", value_parser = between(2, 1000))]
    pub(super) folds: Option<usize>,
    /// Learn from the runs in this file too, and add each replayed run to it
    #[arg(long, value_name = "FILE", conflicts_with = "folds")]
    pub(super) memory: Option<PathBuf>,
    /// Keep tasks together that share this label (customer, repository, domain, model) or argument
    #[arg(long, value_name = "NAME")]
    pub(super) group_by: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Time {
    /// `fast` skips the idle waits for recorded latency; `real` waits them out
    #[arg(long, value_enum, default_value_t = ClockName::Fast)]
    pub(super) clock: ClockName,
    /// The fraction by which each further request in flight slows the model
    #[arg(long, value_name = "F", default_value_t = 0.0, value_parser = not_negative)]
    pub(super) contention: f64,
    /// Replay at this many milliseconds an output token
    #[arg(long, value_name = "MS", value_parser = positive)]
    pub(super) token_ms: Option<f64>,
    /// The latency of a turn for which the log has none
    #[arg(long, value_name = "SECONDS", default_value_t = 5.0, value_parser = not_negative)]
    pub(super) model_seconds: f64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Env {
    /// Nothing runs; the speedup is an estimate
    Recorded,
    /// bash, in a contained copy of a workspace
    Shell,
    /// Any environment behind the worker protocol
    Worker,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum DrafterName {
    /// The best that needs no model
    Default,
    /// No guesses: a serial run
    None,
    /// Reads the recording, to give the ceiling
    Oracle,
    /// The chains of --drafts
    Scripted,
    /// What followed the same calls and results in training
    Transitions,
    /// What followed the most similar moments of training
    Episodes,
    /// What the facts of the history speak for
    Context,
    /// Learned templates, with arguments taken from the history
    Dataflow,
    /// The run's own earlier turns
    Repeats,
    /// Transitions, episodes and the suppression of repeated misses
    Memory,
    /// The chains of a macro library alone
    Macros,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum SourceName {
    Transitions,
    Episodes,
    Context,
    Dataflow,
    Repeats,
    Suppression,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum PresetName {
    Serial,
    SpeculativeActions,
    Paste,
    BPaste,
    Smc,
    Aospec,
    Tomasu,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum FidelityName {
    /// Every turn answers the very prompt of a serial run
    Exact,
    /// A lookahead's prompt may lack prose
    Actions,
    /// A macro's later steps are committed without the actor
    Macro,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum ValidatorName {
    Traced,
    CallOnly,
    ContentHash,
    RootHash,
    PathOverlap,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum ClockName {
    Fast,
    Real,
}

/// A choice as it is spelt on the command line.
pub(super) fn spelling(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}
