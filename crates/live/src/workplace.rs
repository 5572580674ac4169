//! Opens the workspace or the worker that the agent works in, and describes it to the model.

use std::path::{Path, PathBuf};
use std::time::Duration;

use runahead_engine::Settings;
use runahead_environments::{Instance, Provider, Shell, Worker, Workspaces};
use runahead_method::PolicyFile;
use runahead_models::Tool;
use runahead_runtime::{Failure, Interrupt, Mailbox, files};
use runahead_trajectory::Trajectory;
use serde::Deserialize;
use serde_json::Value;

use crate::options::Tools;
use crate::toolbox::shell_tools;

/// The place where the agent's calls run.
pub(crate) enum Workplace {
    /// The shell works in this very folder, whose path is canonical.
    Workspace {
        shell: Box<Shell>,
        folder: PathBuf,
    },
    Worker {
        worker: Worker,
        setup: Value,
    },
}

#[derive(Deserialize)]
pub(crate) struct Description {
    #[serde(default)]
    pub(crate) system: String,
    pub(crate) tools: Vec<Tool>,
}

impl Workplace {
    pub(crate) fn new(
        flags: &Tools,
        policy: &PolicyFile,
        time_limit: Duration,
        interrupt: &Interrupt,
    ) -> Result<Self, Failure> {
        if let Some(command) = flags.worker.clone() {
            let read = |path| files::read(path, |text| serde_json::from_str(text));
            let setup = flags.setup.as_deref().map(read);
            let worker = Worker::new(command, time_limit, interrupt.clone());
            return Ok(Self::Worker { worker, setup: setup.transpose()?.unwrap_or_default() });
        }
        let given =
            flags.workspace.as_ref().ok_or(Failure::new("--workspace or --worker is needed"))?;
        let folder = given.canonicalize().map_err(Failure::at(given))?;
        let mut shell = Shell::new(Workspaces::InPlace(folder.clone()));
        policy.apply_to_sandbox(&mut shell.template);
        shell.variables = flags.tool_env.iter().cloned().collect();
        shell.template.has_network = flags.network;
        // /etc/resolv.conf often leads into /run, which commands do not see.
        let resolver = std::fs::canonicalize("/etc/resolv.conf").ok();
        let resolver = resolver.filter(|file| flags.network && file.starts_with("/run"));
        shell.template.read_only.extend(resolver.and_then(|file| Some(file.parent()?.to_owned())));
        Ok(Self::Workspace { shell: shell.into(), folder })
    }

    pub(crate) fn workspace(&self) -> Option<&Path> {
        match self {
            Self::Workspace { folder, .. } => Some(folder),
            Self::Worker { .. } => None,
        }
    }

    /// Returns a trajectory for this workplace, which has no task and no turn yet.
    pub(crate) fn blank_run(&self, tool_seconds: f64) -> Trajectory {
        let mut run = Trajectory::default();
        match self {
            Self::Worker { setup, .. } => run.setup = setup.clone(),
            Self::Workspace { folder, .. } => {
                run.shell.directory = Some(folder.display().to_string());
                run.shell.time_limit_seconds = Some(tool_seconds);
            }
        }
        run
    }

    pub(crate) fn open(
        &mut self,
        run: &Trajectory,
        settings: &mut Settings,
        mailbox: Mailbox,
    ) -> Result<(Box<dyn Instance>, Description), Failure> {
        match self {
            Self::Workspace { shell, folder, .. } => {
                shell.adapt(settings);
                let system = format!(
                    "The workspace is {}. What you write outside it does not outlast the run.",
                    folder.display()
                );
                Ok((shell.open(run, mailbox)?, Description { system, tools: shell_tools() }))
            }
            Self::Worker { worker, .. } => Ok((worker.open(run, mailbox)?, worker.describe()?)),
        }
    }
}
