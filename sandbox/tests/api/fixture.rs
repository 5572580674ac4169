//! A sandbox on a small workspace, in a folder that also holds whatever else a test sets up.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use runahead_sandbox::{Config, Miss, Reason, Workspace};
use tempfile::TempDir;

use crate::support::{Driver, bash, config, skip};

/// Leaves a test that this machine cannot run.
macro_rules! require {
    ($($condition:expr),*) => {
        if !(crate::support::can_speculate() $(&& $condition)*) {
            return;
        }
    };
}
pub(crate) use require;

/// Prints each path's kind, mode, link target and link count, and each file's lines.
pub(crate) const DESCRIBE: &str =
    "{ find . -printf '%p %y %m %l\\n' ! -type d -printf '%p %n\\n'; grep -r '' .; } | sort";

/// A folder with `workspace` and `scratch` in it.
pub(crate) struct Site(TempDir);

impl Site {
    /// `setup` runs in the workspace.
    pub(crate) fn new(setup: &str) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        fs::create_dir(site.path("workspace")).unwrap();
        fs::create_dir(site.path("scratch")).unwrap();
        site.edit(setup);
        site
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn in_place(&self) -> Config {
        config(Workspace::InPlace(self.path("workspace")), &self.path("scratch"))
    }

    pub(crate) fn copied(&self) -> Config {
        config(Workspace::CopyOf(self.path("workspace")), &self.path("scratch"))
    }

    /// Runs a command in the workspace as its user would, outside any sandbox.
    #[track_caller]
    pub(crate) fn edit(&self, command: &str) -> String {
        let (output, exit_code) = bash(&self.path("workspace"), command);
        assert_eq!(exit_code, 0, "{command}: {output}");
        output
    }

    /// Has the supervisor start as the root of a user namespace, as in a rootless container, after
    /// `mounts` has run there in this folder.
    pub(crate) fn start_in_container(&self, config: &mut Config, mounts: &str) {
        let (folder, supervisor) = (self.0.path().display(), config.supervisor.display());
        let script = format!("set -e; cd {folder}; {mounts}; exec {supervisor} \"$@\"");
        fs::write(self.path("inside"), script).unwrap();
        // A child writes the file, so that no other thread's child can hold it open and keep it
        // busy.
        self.edit(&format!(
            "printf '%s\\n' '#!/bin/sh' 'exec unshare -Urm sh {folder}/inside \"$@\"' > ../enter
             chmod +x ../enter"
        ));
        config.supervisor = self.path("enter");
    }
}

pub(crate) struct Fixture {
    driver: Driver,
    pub(crate) site: Site,
}

impl Fixture {
    pub(crate) fn in_place(setup: &str) -> Self {
        Self::new(setup, Site::in_place)
    }

    pub(crate) fn copied(setup: &str) -> Self {
        Self::new(setup, Site::copied)
    }

    pub(crate) fn new(setup: &str, configure: impl FnOnce(&Site) -> Config) -> Self {
        let site = Site::new(setup);
        Self { driver: Driver::start(configure(&site)).unwrap(), site }
    }
}

impl Deref for Fixture {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        &self.driver
    }
}

impl DerefMut for Fixture {
    fn deref_mut(&mut self) -> &mut Driver {
        &mut self.driver
    }
}

impl Driver {
    /// Runs a speculation to a clean end, and returns its id.
    #[track_caller]
    pub(crate) fn guess(&mut self, command: &str, parents: &[u64]) -> u64 {
        let id = self.launch(command, parents);
        // At its low priority, a busy machine would starve it.
        self.promote(id).unwrap();
        assert_eq!(self.wait(id).err(), None, "{command}");
        id
    }

    /// Speculates and commits at once, and returns the output.
    pub(crate) fn attempt(&mut self, command: &str) -> Result<String, Miss> {
        let id = self.launch(command, &[]);
        self.promote(id).unwrap();
        self.serve(id).map(|output| output.text)
    }
}

#[track_caller]
pub(crate) fn assert_missed<T: std::fmt::Debug>(
    outcome: Result<T, Miss>,
    reason: Reason,
    evidence: &str,
) {
    let miss = outcome.expect_err(reason.name());
    assert!(miss.reason == reason && miss.evidence.contains(evidence), "{miss:?}");
}

/// What `DESCRIBE` prints after plain bash has run these commands, and before that their output.
pub(crate) fn serial_run(setup: &str, commands: &[&str]) -> String {
    let site = Site::new(setup);
    let run = |command: &&str| bash(&site.path("workspace"), command).0;
    commands.iter().chain(&[DESCRIBE]).map(run).collect()
}

/// Whether a command succeeds on this machine. If not, the calling test is skipped.
pub(crate) fn works(command: &str) -> bool {
    let (output, exit_code) = bash(Path::new("/"), command);
    if exit_code != 0 {
        skip(&format!("`{command}` fails: {}", output.trim()));
    }
    exit_code == 0
}

pub(crate) fn has_containers() -> bool {
    works("unshare -Urm true")
}
