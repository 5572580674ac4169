//! What a command inherits from the program that starts it.

use std::path::PathBuf;

use rustix::process::getrlimit;
use serde::{Deserialize, Serialize};

use crate::Config;
use crate::linux::RESOURCES;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// A path, or a name to look for in `PATH`.
    pub shell: String,
    pub directory: PathBuf,
    pub variables: Vec<(String, String)>,
    /// `None` leaves the supervisor's.
    pub umask: Option<u32>,
    /// The soft and hard limit of each resource. With none, the supervisor's stay.
    pub limits: Vec<(Option<u64>, Option<u64>)>,
    /// Bit N - 1 stands for signal N.
    pub ignored_signals: u64,
    pub input: Input,
    /// As a speculation does. /dev/null counts as one.
    pub writes_to_pipes: bool,
    /// stdout and stderr are one stream.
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
    /// This process's resource limits.
    pub fn own_limits() -> Vec<(Option<u64>, Option<u64>)> {
        RESOURCES.map(getrlimit).map(|limit| (limit.current, limit.maximum)).into()
    }

    /// The sandbox itself, where no other program starts its commands.
    pub(crate) fn of(config: &Config) -> Self {
        // Given these two, bash would stat their directories and so depend on their mtimes.
        let mut variables = Vec::from_iter(config.variables.clone());
        variables.retain(|(name, _)| !matches!(&name[..], "PWD" | "OLDPWD"));
        Self {
            shell: "bash".into(),
            directory: config.mount_point.clone(),
            variables,
            umask: None,
            limits: Vec::new(),
            ignored_signals: 0,
            input: Input::Null,
            writes_to_pipes: true,
            merges_errors: true,
        }
    }

    /// The folders of `PATH`, in order.
    pub(crate) fn search_path(&self) -> impl Iterator<Item = &str> {
        let path = self.variables.iter().find(|(name, _)| name == "PATH");
        path.map_or("", |(_, value)| value).split(':')
    }

    /// Where the shell may be, in the order in which to try.
    pub(crate) fn shells(&self) -> Vec<String> {
        if self.shell.contains('/') {
            return vec![self.shell.clone()];
        }
        let folders = self.search_path().filter(|folder| folder.starts_with('/')).chain(["/bin"]);
        folders.map(|folder| format!("{folder}/{}", self.shell)).collect()
    }
}
