//! Builds the environment that the flags ask for.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use runahead_environments::{Provider, Recorded, Shell, Worker, Workspaces};
use runahead_sandbox::Validator;

use super::arguments::{Env, Environment, ValidatorName};
use crate::doctor;
use crate::policy::Policy;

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
    policy.apply(&mut shell.template);
    shell.repeatable_at = Some(std::time::SystemTime::now());
    shell.template.validator = match validator {
        ValidatorName::Traced => Validator::Traced,
        ValidatorName::CallOnly => Validator::CallOnly,
        ValidatorName::ContentHash => Validator::ContentHash,
        ValidatorName::RootHash => Validator::RootHash,
        ValidatorName::PathOverlap => Validator::PathOverlap,
    };
    Ok((Box::new(shell), doctor::can_speculate()?))
}
