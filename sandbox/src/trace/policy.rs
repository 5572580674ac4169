//! The programs and paths that the user has barred from speculation.

use std::io;
use std::path::Path;

use globset::{Glob, GlobSet};

use crate::{Config, Miss, Reason};

pub(crate) struct Policy {
    programs: GlobSet,
    paths: GlobSet,
}

impl Policy {
    pub(crate) fn new(config: &Config) -> io::Result<Self> {
        let workspace = globset::escape(&config.mount_point.to_string_lossy());
        let home = globset::escape(config.variables.get("HOME").map_or("~", String::as_str));
        let absolute = |glob: &String| match glob.trim_end_matches('/') {
            glob if glob.starts_with('/') => glob.to_owned(),
            glob if glob.starts_with("~/") => format!("{home}{}", &glob[1..]),
            glob => format!("{workspace}/{}", glob.trim_start_matches("./")),
        };
        Ok(Self {
            programs: compile(config.barred_programs.iter().cloned())?,
            paths: compile(config.barred_paths.iter().map(absolute))?,
        })
    }

    pub(super) fn allow_program(&self, path: &Path) -> Result<(), Miss> {
        let by_name = path.file_name().is_some_and(|name| self.programs.is_match(name));
        refuse_if(by_name || self.programs.is_match(path), path)
    }

    /// Asked of every directory on the way too, so barring one bars all beneath it.
    pub(super) fn allow_path(&self, path: &Path) -> Result<(), Miss> {
        refuse_if(!self.paths.is_empty() && self.paths.is_match(path), path)
    }
}

fn refuse_if(is_barred: bool, path: &Path) -> Result<(), Miss> {
    if is_barred { Err(Miss::at(Reason::Policy, path)) } else { Ok(()) }
}

fn compile(globs: impl Iterator<Item = String>) -> io::Result<GlobSet> {
    let globs: Result<Vec<_>, _> = globs.map(|glob| Glob::new(&glob)).collect();
    globs.and_then(GlobSet::new).map_err(|error| io::Error::other(format!("policy: {error}")))
}
