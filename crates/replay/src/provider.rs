//! Builds the environment that a replay's options ask for.

use std::time::{Duration, SystemTime};

use runahead_environments::{Provider, Recorded, Shell, Worker, Workspaces};
use runahead_method::PolicyFile;
use runahead_method::flags::spelling;
use runahead_runtime::{Failure, Interrupt};
use runahead_sandbox::Validator;

use crate::options::{Env, Environment, Timing};

/// A worker's tools are functions in its own process, so one that takes this long has hung.
const DEFAULT_WORKER_SECONDS: f64 = 30.0;

impl Environment {
    /// Fails if an option needs another environment, or names a folder that cannot be read.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let needs = [
            ("--workspace", self.workspace.is_some(), Env::Shell),
            ("--workspaces", self.workspaces.is_some(), Env::Shell),
            ("--rootfs", self.rootfs.is_some(), Env::Shell),
            ("--tool-env", !self.tool_env.is_empty(), Env::Shell),
            ("--keep-workspace", self.keep_workspace, Env::Shell),
            ("--worker", self.worker.is_some(), Env::Worker),
            ("--estimate", self.estimate.is_some(), Env::Recorded),
        ];
        let unmet = needs.into_iter().find(|&(_, is_given, env)| is_given && env != self.env);
        if let Some((flag, _, env)) = unmet {
            return Err(Failure::new(format!("{flag} needs --env {}", spelling(env))));
        }
        let mut folders = [&self.workspace, &self.workspaces, &self.rootfs].into_iter().flatten();
        folders.try_for_each(|folder| folder.read_dir().map(drop).map_err(Failure::at(folder)))
    }

    pub(crate) fn recorded(&self, timing: &Timing, runs_early: bool) -> Recorded {
        let (tool_seconds, added_seconds) =
            (self.tool_seconds.unwrap_or(0.0), timing.add_tool_seconds);
        Recorded { tool_seconds, added_seconds, runs_early }
    }

    /// Returns the worker or the shell.
    pub(crate) fn real_provider(
        &self,
        validator: Validator,
        policy: &PolicyFile,
        interrupt: &Interrupt,
    ) -> Box<dyn Provider> {
        if let Some(command) = self.worker.clone() {
            let limit =
                Duration::from_secs_f64(self.tool_timeout.unwrap_or(DEFAULT_WORKER_SECONDS));
            return Box::new(Worker::new(command, limit, interrupt.clone()));
        }
        let one = self.workspace.clone().map(Workspaces::One);
        let per_task = self.workspaces.clone().map(Workspaces::PerTask);
        let mut shell = Shell::new(one.or(per_task).unwrap_or_default());
        shell.rootfs.clone_from(&self.rootfs);
        shell.variables = self.tool_env.iter().cloned().collect();
        shell.time_limit_seconds = self.tool_timeout;
        shell.repeatable_at = Some(SystemTime::now());
        shell.template.validator = validator;
        policy.apply_to_sandbox(&mut shell.template);
        Box::new(shell)
    }
}
