//! Holds the settings that a sandbox is started with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Aspect;

/// The settings of one sandbox. Start from [`Config::new`], and change the fields that you need.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Config {
    pub workspace: Workspace,
    /// The path at which commands see the workspace, which is also their working directory.
    pub mount_point: PathBuf,
    /// The tree that is shown read-only as `/`.
    pub rootfs: PathBuf,
    /// Host folders that are shown read-only at their own paths, even under `/tmp` or with another
    /// `rootfs`.
    pub read_only: Vec<PathBuf>,
    /// The commands' whole environment.
    pub variables: BTreeMap<String, String>,
    /// The folder in which scratch folders are made, and in which stale ones are cleaned up.
    pub scratch: PathBuf,
    /// A program that calls [`supervise_if_asked`](crate::supervise_if_asked) first in `main`. The
    /// default is the running program.
    pub supervisor: PathBuf,
    pub limits: Limits,
    pub validator: Validator,
    /// Globs on the names or paths of programs that no speculation may run.
    pub barred_programs: Vec<String>,
    /// Globs on paths that no speculation may look at. Relative ones start at the workspace.
    pub barred_paths: Vec<String>,
    /// The agent itself keeps setting the times of the folders directly in these, as Claude Code does
    /// with one on its `PATH`. Their attributes are compared at the end, and not while a speculation runs.
    pub touched_folders: Vec<PathBuf>,
    /// Whether to keep the writes of different turns in different seconds, as a model's latency
    /// does in a serial run. Python and rsync cannot tell two versions of a file apart if their
    /// sizes and seconds are equal.
    pub pace_writes: bool,
    /// Whether real commands share the host's network. Speculations never do.
    pub has_network: bool,
    /// Whether to turn address randomisation off, so that a command prints the same addresses in
    /// every run.
    pub fixes_addresses: bool,
}

impl Config {
    pub fn new(workspace: Workspace) -> Self {
        Self {
            workspace,
            mount_point: "/workspace".into(),
            rootfs: "/".into(),
            read_only: Vec::new(),
            variables: [("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into())].into(),
            scratch: std::env::temp_dir(),
            supervisor: "/proc/self/exe".into(),
            limits: Limits::default(),
            validator: Validator::Traced,
            barred_programs: Vec::new(),
            barred_paths: Vec::new(),
            touched_folders: Vec::new(),
            pace_writes: true,
            has_network: false,
            fixes_addresses: false,
        }
    }
}

/// The files that commands work on.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Workspace {
    Empty,
    /// Commands work on a private copy of this folder, which is removed with the sandbox.
    CopyOf(PathBuf),
    /// Commands work in this folder itself, which other programs may be using too.
    InPlace(PathBuf),
    /// Works like `InPlace`, but real commands run outside the sandbox. Speculations see the host's
    /// own home and temporary folders, and are committed to those.
    OnHost(PathBuf),
}

/// The resources that a speculation may use. One that exceeds a limit is discarded. Only `seconds`
/// applies to real commands too.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    pub seconds: f64,
    pub memory_mb: u64,
    pub disk_mb: u64,
    /// The most processes that may be alive at once, counting each thread as one.
    pub processes: u64,
    pub output_mb: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { seconds: 600.0, memory_mb: 4096, disk_mb: 2048, processes: 512, output_mb: 16 }
    }
}

/// The rule that decides whether a finished speculation is still valid. Only `Traced` is sound, and
/// the others exist for comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Validator {
    /// A speculation is valid if every traced dependency holds.
    Traced,
    /// Works like `Traced` but ignores one kind of dependency, to show that this kind is needed.
    TracedWithout(Aspect),
    /// Every speculation is valid.
    CallOnly,
    /// A speculation is valid if the workspace's files have the paths and bytes that they had at
    /// the fork.
    ContentHash,
    /// A speculation is valid if the workspace and the temporary folders are exactly as they were
    /// at the fork.
    RootHash,
    /// A speculation is valid if no file that it read or wrote has been written since.
    PathOverlap,
}
