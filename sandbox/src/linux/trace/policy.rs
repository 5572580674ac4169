//! Rejects a speculation that uses a program or a path which the user has barred.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};

use crate::miss::miss_if;
use crate::{Config, Miss, Reason, Workspace};

pub(crate) struct Policy {
    programs: GlobSet,
    paths: GlobSet,
}

impl Policy {
    pub(crate) fn new(config: &Config) -> io::Result<Self> {
        let workspace = globset::escape(&config.mount_point.to_string_lossy());
        let home = globset::escape(config.variables.get("HOME").map_or("~", String::as_str));
        let source = match &config.workspace {
            Workspace::CopyOf(source) | Workspace::InPlace(source) | Workspace::OnHost(source) => {
                source.canonicalize().ok()
            }
            Workspace::Empty => None,
        };
        // Commands see the workspace at its mount point, but a user may name it where it lies.
        let absolute = |glob: &String| {
            let in_source =
                source.as_ref().and_then(|source| Path::new(glob).strip_prefix(source).ok());
            let path = match glob.strip_prefix("~/") {
                Some(in_home) => Path::new(&home).join(in_home),
                None => Path::new(&workspace).join(in_source.unwrap_or(glob.as_ref())),
            };
            PathBuf::from_iter(path.components()).to_string_lossy().into_owned()
        };
        // A program is also known by the path that symlinks lead to, as from /bin to /usr/bin.
        let real = config.barred_programs.iter().filter(|glob| glob.starts_with('/'));
        let real =
            real.filter_map(|path| Some(globset::escape(fs::canonicalize(path).ok()?.to_str()?)));
        Ok(Self {
            programs: compile(config.barred_programs.iter().cloned().chain(real))?,
            paths: compile(config.barred_paths.iter().map(absolute))?,
        })
    }

    pub(super) fn allow_program(&self, path: &Path) -> Result<(), Miss> {
        let by_name = path.file_name().is_some_and(|name| self.programs.is_match(name));
        miss_if(by_name || self.programs.is_match(path), Reason::Policy, path.display())
    }

    /// Fails if a path is barred. Every directory on the way is checked too, so barring a directory
    /// bars everything beneath it.
    pub(super) fn allow_path(&self, path: &Path) -> Result<(), Miss> {
        miss_if(!self.paths.is_empty() && self.paths.is_match(path), Reason::Policy, path.display())
    }
}

fn compile(globs: impl Iterator<Item = String>) -> io::Result<GlobSet> {
    let globs: Result<Vec<_>, _> = globs.map(|glob| Glob::new(&glob)).collect();
    globs.and_then(GlobSet::new).map_err(|error| io::Error::other(format!("policy: {error}")))
}
