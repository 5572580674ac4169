//! Remembers a project's slow commands from one run of the service to the next.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use runahead_runlog::state_folder;
use runahead_runtime::Failure;
use runahead_runtime::files::{self, Readers};
use runahead_sandbox::{Caller, Input};
use runahead_trajectory::Call;
use serde::{Deserialize, Serialize};

use crate::address::digest;
use crate::command::{self, Command};

const FORMAT: u32 = 1;

const MOST_COMMANDS: usize = 64;
const LONGEST_COMMAND: usize = 4096;

/// A command's chance is a moving average of whether it was the agent's slow command, in which the
/// newest has this weight. One run is then enough for the priority of a likely guess.
const NEWEST_WEIGHT: f64 = 0.3;

/// The slow commands that an agent has run in one workspace.
#[derive(Serialize, Deserialize)]
pub struct Project {
    format: u32,
    pub workspace: PathBuf,
    /// The command that promises the most seconds comes first.
    pub commands: Vec<SlowCommand>,
}

#[derive(Serialize, Deserialize)]
pub struct SlowCommand {
    pub command: String,
    pub directory: PathBuf,
    /// The longest time that it has taken.
    pub seconds: f64,
    /// The chance that it is the next slow command.
    pub chance: f64,
    pub(crate) start: Start,
}

/// The way in which a command was started, without its variables, which may hold secrets.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    shell: String,
    options: Vec<String>,
    input: Input,
    writes_to_pipes: bool,
    merges_errors: bool,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

impl Start {
    fn of(caller: &Caller) -> Self {
        let Caller { shell, options, input, writes_to_pipes, merges_errors, .. } = caller.clone();
        Self { shell, options, input, writes_to_pipes, merges_errors }
    }

    pub(crate) fn applied_to(&self, caller: Caller) -> Caller {
        let &Self { input, writes_to_pipes, merges_errors, .. } = self;
        let (shell, options) = (self.shell.clone(), self.options.clone());
        Caller { shell, options, input, writes_to_pipes, merges_errors, ..caller }
    }
}

impl Project {
    pub(crate) fn empty(workspace: &Path) -> Self {
        Self { format: FORMAT, workspace: workspace.into(), commands: Vec::new() }
    }

    /// Returns the file of a workspace, whose path must be canonical.
    pub fn file_of(workspace: &Path) -> Result<PathBuf, Failure> {
        Ok(folder()?.join(format!("{}.json", digest(workspace))))
    }

    /// Lists the files of all projects.
    pub fn files() -> Result<Vec<PathBuf>, Failure> {
        let folder = folder()?;
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(Failure::at(&folder))?,
        };
        let files = entries.flatten().map(|entry| entry.path());
        Ok(files.filter(|file| file.extension().is_some_and(|ending| ending == "json")).collect())
    }

    pub fn read(file: &Path) -> Result<Self, Failure> {
        files::read(file, |text| match serde_json::from_str(text) {
            Ok(Version { format }) if format > FORMAT => Err("a newer runahead wrote it".into()),
            _ => serde_json::from_str(text).map_err(|error| error.to_string()),
        })
    }

    /// Reads a workspace's project, or makes an empty one. Returns its file too.
    pub(crate) fn open(workspace: &Path) -> Result<(Self, PathBuf), Failure> {
        let (folder, file) = (folder()?, Self::file_of(workspace)?);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        made.map_err(Failure::at(&folder))?;
        let project = if file.exists() { Self::read(&file)? } else { Self::empty(workspace) };
        Ok((Self { workspace: workspace.into(), ..project }, file))
    }

    pub(crate) fn write(&self, file: &Path) -> Result<(), Failure> {
        let text = serde_json::to_string_pretty(self).map_err(Failure::at(file))?;
        files::write(file, &text, Readers::Owner)
    }

    pub(crate) fn call_of(&self, slow: &SlowCommand) -> Call {
        command::call(&slow.command, &slow.directory, &self.workspace)
    }

    pub(crate) fn find(&self, call: &Call) -> Option<&SlowCommand> {
        self.position(call).map(|position| &self.commands[position])
    }

    fn position(&self, call: &Call) -> Option<usize> {
        // The text is compared first, since making a call builds its JSON.
        let text = command::text(call);
        self.commands.iter().position(|slow| slow.command == text && self.call_of(slow) == *call)
    }

    /// Learns from one slow command of the agent. Each of `units` is that command or one of its
    /// parts, and comes with its share of the chance and of the time.
    pub(crate) fn learn(&mut self, units: &[(&Command, f64)], seconds: f64) {
        self.commands.iter_mut().for_each(|slow| slow.chance *= 1.0 - NEWEST_WEIGHT);
        for &(Command { call, caller, .. }, share) in units {
            let text = command::text(call);
            let Some(caller) = caller.as_ref().filter(|_| text.len() <= LONGEST_COMMAND) else {
                continue;
            };
            let known = self.position(call).map(|position| self.commands.remove(position));
            let (chance, longest) = known.map_or((0.0, 0.0), |slow| (slow.chance, slow.seconds));
            self.commands.push(SlowCommand {
                command: text.into(),
                directory: caller.directory.clone(),
                seconds: longest.max(seconds * share),
                chance: chance + NEWEST_WEIGHT * share,
                start: Start::of(caller),
            });
        }
        let promise = |slow: &SlowCommand| slow.chance * slow.seconds;
        self.commands.sort_by(|one, other| promise(other).total_cmp(&promise(one)));
        self.commands.truncate(MOST_COMMANDS);
    }
}

fn folder() -> Result<PathBuf, Failure> {
    Ok(state_folder().ok_or(Failure::new("there is no home folder"))?.join("projects"))
}
