//! A workspace or a worker, and what the model is told of it.

use std::path::{Path, PathBuf};

use runahead_engine::{Environment, Failure, Mailbox, Settings};
use runahead_environments::{Provider, Shell, Worker};
use runahead_models::Tool;
use runahead_trajectory::Trajectory;
use serde::Deserialize;
use serde_json::Value;

use crate::toolbox::shell_tools;

/// Where the agent works.
pub enum Place {
    /// The shell works in this very folder, whose path is canonical.
    Workspace {
        shell: Box<Shell>,
        folder: PathBuf,
        audit_rate: f64,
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

impl Place {
    pub(crate) fn workspace(&self) -> Option<&Path> {
        match self {
            Self::Workspace { folder, .. } => Some(folder),
            Self::Worker { .. } => None,
        }
    }

    /// A run here, before it has a task or a turn.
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
    ) -> Result<(Box<dyn Environment>, Description), Failure> {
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
