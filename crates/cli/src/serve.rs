//! `runahead serve`, and its client `runahead sh`

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use runahead_drafters::{Recipe, Source, TrainingRun};
use runahead_engine::Settings;
use runahead_environments::{Diagnosis, diagnose};
use runahead_sandbox::{Config, Workspace};
use runahead_service::Service;
use runahead_trajectory::Trajectory;

use crate::flags::{between, not_negative};
use crate::policy::Policy;
use crate::text::{say, warn};
use crate::{Status, doctor, logs, out, table};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder that the agent works in; `runahead sh` finds the service from anywhere in it
    #[arg(long, value_name = "DIR")]
    workspace: PathBuf,
    /// Logs of the agent to learn from (repeatable)
    #[arg(long, value_name = "PATH")]
    train: Vec<PathBuf>,
    /// Speculations running at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = between(1, 64))]
    tool_slots: usize,
    /// A result from a fork older than this is not served
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0, value_parser = not_negative)]
    max_age: f64,
    /// Programs and paths that no speculation may touch, and its limits
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The run folder [default: a new one in ~/.local/state/runahead]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct ShArguments {
    /// The shell to stand in for
    #[arg(long, value_name = "PROGRAM", default_value = "bash")]
    shell: String,
    /// The command, and then any values for $0, $1 and so on
    #[arg(short = 'c', value_name = "COMMAND", required = true, num_args = 1.., allow_hyphen_values = true)]
    words: Vec<OsString>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { workspace, train, tool_slots, max_age, policy, out } = arguments;
    let workspace = workspace.canonicalize().with_context(|| workspace.display().to_string())?;
    ensure!(workspace.is_dir(), "{}: it is not a folder", workspace.display());
    let policy = Policy::read(policy.as_deref())?;
    ensure!(
        policy.gate == Default::default(),
        "the policy's [gate] cannot stop a command that `runahead sh` runs itself; remove it"
    );
    let out = out.clone().map_or_else(out::new_folder, Ok)?;
    out::check_outside(&out, &workspace)?;
    if let Diagnosis::SerialOnly(cause) | Diagnosis::Uncontained(cause) = diagnose() {
        bail!("speculation cannot work here: {cause}\n{}", doctor::remedy());
    }

    let mut sandbox = Config::new(Workspace::OnHost(workspace.clone()));
    policy.apply(&mut sandbox);
    sandbox.mount_point = workspace;
    sandbox.variables.extend(std::env::var("HOME").map(|home| ("HOME".into(), home)));
    let mut settings = Settings::speculative();
    (settings.tool_slots, settings.max_age) = (*tool_slots, Duration::try_from_secs_f64(*max_age)?);
    settings.barred_tools = policy.barred.tools;
    let training = logs::training(train)?;
    let training = training.iter().map(|it| TrainingRun { trajectory: it, group: it.task.clone() });
    let trained = Recipe::Learned(Source::DEFAULT.into()).train(&Vec::from_iter(training));
    let drafter = trained.map_err(Error::msg)?.drafter(&Trajectory::default(), None);

    ctrlc::set_handler(runahead_engine::interrupt)?;
    let service =
        Service { sandbox, settings, drafter: drafter.context("no drafter")?, out: out.clone() };
    let summary = service.run(|socket| say(format_args!("Listening on {}", socket.display())))?;
    warn(format_args!("{}\nThe run is in {}", table::closing(&summary), out.display()));
    Ok(Status::Done)
}

pub(crate) fn sh(ShArguments { shell, words }: ShArguments) -> ExitCode {
    runahead_service::stand_in_for(&shell, &words).into()
}
