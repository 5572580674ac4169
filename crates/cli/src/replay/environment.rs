//! Builds the environment that the flags ask for.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use runahead_environments::{Diagnosis, Provider, Recorded, Shell, Worker, Workspaces, diagnose};
use runahead_sandbox::{Limits, Validator};
use serde::Deserialize;

use super::arguments::{Env, Environment, ValidatorName};
use crate::{doctor, text};

/// The file of `--policy`. An unknown key is an error, so that a typing mistake cannot lift a bar.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Policy {
    format: Option<u32>,
    pub(super) barred: Barred,
    limits: Limits,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Barred {
    pub(super) tools: Vec<String>,
    programs: Vec<String>,
    paths: Vec<String>,
}

impl Policy {
    pub(super) fn read(flags: &Environment) -> Result<Self> {
        let parse = |text: &str| {
            let policy: Self = toml::from_str(text)?;
            ensure!(policy.format.is_none_or(|it| it == 1), "this runahead reads only format 1");
            let seconds = policy.limits.seconds;
            ensure!(
                seconds > 0.0 && seconds.is_finite(),
                "limits.seconds must be a number above 0"
            );
            for glob in policy.barred.programs.iter().chain(&policy.barred.paths) {
                globset::Glob::new(glob)?;
            }
            Ok(policy)
        };
        flags.policy.as_deref().map_or(Ok(Self::default()), |path| text::read(path, parse))
    }
}

/// Also returns whether speculation can work in it.
pub(super) fn provider(
    flags: &Environment,
    validator: ValidatorName,
    policy: &Policy,
) -> Result<(Box<dyn Provider>, bool)> {
    let for_shell = [
        ("--workspace", flags.workspace.is_some()),
        ("--workspaces", flags.workspaces.is_some()),
        ("--rootfs", flags.rootfs.is_some()),
        ("--tool-env", !flags.tool_env.is_empty()),
        ("--keep-workspace", flags.keep_workspace),
    ];
    if let Some((flag, _)) =
        for_shell.iter().find(|(_, is_given)| *is_given && flags.env != Env::Shell)
    {
        bail!("{flag} needs --env shell");
    }
    match (flags.env, &flags.worker) {
        (Env::Worker, Some(command)) => {
            let time_limit = Duration::from_secs_f64(flags.tool_timeout.unwrap_or(30.0));
            Ok((Box::new(Worker::new(command.clone(), time_limit)), true))
        }
        (_, Some(_)) => bail!("--worker needs --env worker"),
        (Env::Shell, _) => shell(flags, validator, policy),
        _ => Ok((Box::new(Recorded { tool_seconds: flags.tool_seconds }), true)),
    }
}

fn shell(
    flags: &Environment,
    validator: ValidatorName,
    policy: &Policy,
) -> Result<(Box<dyn Provider>, bool)> {
    for folder in [&flags.workspace, &flags.workspaces, &flags.rootfs].into_iter().flatten() {
        std::fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    }
    let workspaces = flags
        .workspace
        .clone()
        .map(Workspaces::One)
        .or(flags.workspaces.clone().map(Workspaces::PerTask));
    let mut shell = Shell::new(workspaces.unwrap_or_default());
    shell.rootfs.clone_from(&flags.rootfs);
    shell.variables = flags.tool_env.iter().cloned().collect();
    shell.time_limit_seconds = flags.tool_timeout;
    shell.template.limits = policy.limits;
    shell.template.barred_programs.clone_from(&policy.barred.programs);
    shell.template.barred_paths.clone_from(&policy.barred.paths);
    shell.template.validator = match validator {
        ValidatorName::Traced => Validator::Traced,
        ValidatorName::CallOnly => Validator::CallOnly,
        ValidatorName::ContentHash => Validator::ContentHash,
        ValidatorName::RootHash => Validator::RootHash,
        ValidatorName::PathOverlap => Validator::PathOverlap,
    };
    let diagnosis = diagnose();
    match &diagnosis {
        Diagnosis::Sound => {}
        Diagnosis::SerialOnly(cause) => eprintln!(
            "warning: speculation cannot work here, so both arms run serially: {cause}\n{}",
            doctor::remedy()
        ),
        Diagnosis::Uncontained(cause) => bail!(
            "recorded commands cannot be contained here: {cause}\n{}\n--env recorded needs no containment.",
            doctor::remedy()
        ),
    }
    Ok((Box::new(shell), matches!(diagnosis, Diagnosis::Sound)))
}
