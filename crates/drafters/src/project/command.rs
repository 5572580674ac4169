//! Names a command by what it runs and where, so that it is known again in another line.

use std::path::{Path, PathBuf};

use runahead_bash::{from_workspace, in_directory, only_reads, parts};
use runahead_trajectory::{Activity, Call, command_line};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectCommand {
    pub command: String,
    /// The directory is relative to the workspace, unless it lies outside.
    pub directory: PathBuf,
}

impl ProjectCommand {
    /// Lists what could take a shell call's time: its parts, or the whole line if it has none.
    /// Commands that only read, edit or wait for something outside are left out, and so are scripts
    /// of several lines, which are hardly ever run twice.
    pub fn all_in(call: &Call, workspace: &Path) -> Vec<Self> {
        let Some(line) = command_line(call) else { return Vec::new() };
        let start = Path::new(call.arguments()["workdir"].as_str().unwrap_or_default());
        let new = |command, directory: &Path| Self {
            command,
            directory: from_workspace(&start.join(directory), workspace),
        };
        let parts = parts(line).into_iter().map(|part| new(part.command, &part.directory));
        let mut commands = Vec::from_iter(parts);
        commands.retain(|part| !only_reads(&part.command));
        if commands.is_empty() && !only_reads(line) && !line.trim_end().contains('\n') {
            commands.push(new(line.into(), "".as_ref()));
        }
        commands.retain(|Self { command, .. }| {
            let Activity { edits, waits, .. } = Activity::of(&Call::bash(command));
            !edits && !waits
        });
        commands
    }

    /// Returns the call that runs it in the shell environment.
    pub(crate) fn call(&self) -> Call {
        Call::bash(&in_directory(&self.command, &self.directory))
    }
}
