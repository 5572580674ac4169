//! Describes what a command inherits from the program that starts it.

use std::path::PathBuf;

use rustix::process::getrlimit;
use serde::{Deserialize, Serialize};

use crate::Config;
use crate::linux::RESOURCES;

/// The process state that a command starts with, which a speculation has to reproduce.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// The shell's path, or a name to look for in `PATH`.
    pub shell: String,
    /// The shell's options that come before `-c`, such as `-l`.
    pub options: Vec<String>,
    pub directory: PathBuf,
    pub variables: Vec<(String, String)>,
    /// With `None`, the command inherits the supervisor's umask.
    pub umask: Option<u32>,
    /// The soft and hard limit of each resource, in the order of [`Caller::own_limits`]. If the
    /// list is empty, the command inherits the supervisor's limits.
    pub limits: Vec<(Option<u64>, Option<u64>)>,
    /// The signals that are ignored. Bit N - 1 stands for signal N.
    pub ignored_signals: u64,
    /// Whether /dev/tty can be opened. A speculation has no controlling terminal.
    pub has_terminal: bool,
    pub input: Input,
    /// Whether stdout and stderr are pipes, as they are in a speculation. /dev/null counts as a
    /// pipe.
    pub writes_to_pipes: bool,
    /// Whether stdout and stderr are one stream.
    pub merges_errors: bool,
}

/// The kind of a command's stdin. A speculation that reads from a pipe or a socket is rejected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    Null,
    Pipe,
    Socket,
}

impl Caller {
    /// Returns this process's resource limits. The list is empty on systems other than Linux.
    pub fn own_limits() -> Vec<(Option<u64>, Option<u64>)> {
        RESOURCES.map(getrlimit).map(|limit| (limit.current, limit.maximum)).into()
    }

    /// Returns the default caller, for commands that no other program starts.
    pub(crate) fn of(config: &Config) -> Self {
        // If these two variables were set, bash would stat their directories, and every command
        // would depend on those mtimes.
        let mut variables = Vec::from_iter(config.variables.clone());
        variables.retain(|(name, _)| !matches!(&name[..], "PWD" | "OLDPWD"));
        Self {
            shell: "bash".into(),
            options: Vec::new(),
            directory: config.mount_point.clone(),
            variables,
            umask: None,
            limits: Vec::new(),
            ignored_signals: 0,
            has_terminal: false,
            input: Input::Null,
            writes_to_pipes: true,
            merges_errors: true,
        }
    }

    /// Returns the folders of `PATH`, in order.
    pub(crate) fn search_path(&self) -> impl Iterator<Item = &str> {
        let path = self.variables.iter().find(|(name, _)| name == "PATH");
        path.map_or("", |(_, value)| value).split(':')
    }

    /// Returns the paths at which the shell may be, in the order in which to try them.
    pub(crate) fn shells(&self) -> Vec<String> {
        if self.shell.contains('/') {
            return vec![self.shell.clone()];
        }
        let folders = self.search_path().filter(|folder| folder.starts_with('/')).chain(["/bin"]);
        folders.map(|folder| format!("{folder}/{}", self.shell)).collect()
    }
}
