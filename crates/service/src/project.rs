//! Remembers a project's slow commands from one run of the service to the next.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use runahead_drafters::SlowCommands;
use runahead_runlog::state_folder;
use runahead_runtime::Failure;
use runahead_runtime::files::{self, Readers};
use runahead_sandbox::{Caller, Input};
use serde::{Deserialize, Serialize};

use crate::address::digest;

const FORMAT: u32 = 1;

/// The slow commands that an agent has run in one project.
#[derive(Serialize, Deserialize)]
pub struct Project {
    format: u32,
    /// The workspace, or the main checkout if that is a git worktree.
    pub workspace: PathBuf,
    #[serde(flatten)]
    pub slow: SlowCommands<Start>,
}

/// The way in which a command was started, without its variables, which may hold secrets.
#[derive(Serialize, Deserialize)]
pub struct Start {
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
    pub(crate) fn of(caller: &Caller) -> Self {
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
        Self { format: FORMAT, workspace: main_checkout(workspace), slow: SlowCommands::default() }
    }

    /// Returns the file of a workspace, whose path must be canonical.
    pub fn file_of(workspace: &Path) -> Result<PathBuf, Failure> {
        Ok(folder()?.join(format!("{}.json", digest(&main_checkout(workspace)))))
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
        let mut project = if file.exists() { Self::read(&file)? } else { Self::empty(workspace) };
        project.slow.begin_run();
        Ok((project, file))
    }

    pub(crate) fn write(&self, file: &Path) -> Result<(), Failure> {
        let text = serde_json::to_string_pretty(self).map_err(Failure::at(file))?;
        files::write(file, &text, Readers::Owner)
    }
}

/// In a worktree, `.git` is a file that names a folder in the main checkout's `.git/worktrees`.
fn main_checkout(workspace: &Path) -> PathBuf {
    let link = fs::read_to_string(workspace.join(".git")).unwrap_or_default();
    let main = link.strip_prefix("gitdir: ").and_then(|path| path.split_once("/.git/worktrees/"));
    main.and_then(|(main, _)| workspace.join(main).canonicalize().ok()).unwrap_or(workspace.into())
}

fn folder() -> Result<PathBuf, Failure> {
    Ok(state_folder().ok_or(Failure::new("there is no home folder"))?.join("projects"))
}
