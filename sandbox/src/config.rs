//! What a sandbox is started with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Aspect;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Config {
    pub workspace: Workspace,
    /// Where commands see the workspace, and start.
    pub mount_point: PathBuf,
    /// The tree that is shown read-only as `/`.
    pub rootfs: PathBuf,
    /// Host folders shown read-only at their own paths, even under `/tmp` or with another `rootfs`.
    pub read_only: Vec<PathBuf>,
    /// The commands' whole environment.
    pub variables: BTreeMap<String, String>,
    /// The folder that scratch folders are made in, and stale ones recovered from.
    pub scratch: PathBuf,
    /// A program that calls [`supervise_if_asked`](crate::supervise_if_asked) first.
    pub supervisor: PathBuf,
    pub limits: Limits,
    pub validator: Validator,
    /// Globs on the names or paths of programs that no speculation may run.
    pub barred_programs: Vec<String>,
    /// Globs on paths that no speculation may look at. Relative ones start at the workspace.
    pub barred_paths: Vec<String>,
    /// Keep the writes of different turns in different seconds, as a model's latency does in a serial
    /// run. Python and rsync cannot tell two versions of one size and second apart.
    pub pace_writes: bool,
    /// Real commands share the host's network. Speculations never do.
    pub has_network: bool,
    /// Turn address randomisation off, so that a command prints the same addresses in every run.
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
            pace_writes: true,
            has_network: false,
            fixes_addresses: false,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Workspace {
    Empty,
    /// A private copy of this folder, which ends with the sandbox.
    CopyOf(PathBuf),
    /// This very folder, which other programs may be using too.
    InPlace(PathBuf),
    /// The same, where real commands run outside the sandbox. Speculations see the host's own home
    /// and temporary folders, and are committed to those.
    OnHost(PathBuf),
}

/// A speculation that passes a limit is discarded. Only `seconds` binds real commands too.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    pub seconds: f64,
    pub memory_mb: u64,
    pub disk_mb: u64,
    /// Threads count too.
    pub processes: u64,
    pub output_mb: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { seconds: 600.0, memory_mb: 4096, disk_mb: 2048, processes: 512, output_mb: 16 }
    }
}

/// When a finished speculation counts as fresh. Only `Traced` is sound; the rest are for comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Validator {
    /// Every traced dependency holds.
    Traced,
    /// The same, blind to one kind, to show that the kind is needed.
    TracedWithout(Aspect),
    /// Always.
    CallOnly,
    /// The workspace's files have the paths and bytes that they had at the fork.
    ContentHash,
    /// The workspace and the temporary folders are wholly as they were at the fork.
    RootHash,
    /// No file that it read or wrote has been written since.
    PathOverlap,
}
