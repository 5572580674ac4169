//! Records what a speculation relied on about one path, as that path was in the base.

use std::fs;
use std::io;
use std::path::PathBuf;

use rustix::fs::FileType;

use crate::Aspect;
use crate::linux::base::{Base, Found};
use crate::linux::clock;
use crate::linux::files::{self, Entries, Xattrs};

/// Every path that a command looked up has a dependency. It is filled in *before* the command's
/// system call continues, so any change that the command could have seen is a change since this
/// record.
#[derive(Default)]
pub(crate) struct Dependency {
    pub(crate) path: PathBuf,
    pub(crate) real: PathBuf,
    pub(crate) found: Found,
    /// The path's parent is not a directory in the base, so the lookup of an ancestor already
    /// covers this path.
    pub(crate) has_no_parent: bool,
    pub(crate) target: Option<PathBuf>,
    pub(crate) attributes: Option<Xattrs>,
    pub(crate) content: bool,
    /// The hash of the content, if a write through a mapping could change that unnoticed.
    pub(crate) digest: Option<blake3::Hash>,
    pub(crate) metadata: bool,
    pub(crate) entries: Option<Entries>,
    pub(crate) writes: Writes,
}

/// What the command tried to do to a path. The attempt may have failed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Writes {
    pub(crate) opened: bool,
    /// The name was created, removed, linked or renamed.
    pub(crate) named: bool,
    pub(crate) attributes: bool,
    pub(crate) times: bool,
    /// A directory gained or lost a name.
    pub(crate) entries: bool,
}

impl Writes {
    pub(crate) fn any(self) -> bool {
        self != Self::default()
    }
}

impl Dependency {
    /// Looks a path up in the base. `directory` is what the lookup of its parent found.
    pub(crate) fn look_up(
        base: &Base,
        path: PathBuf,
        real: PathBuf,
        directory: Option<Found>,
    ) -> io::Result<Self> {
        let has_no_parent = directory.is_some_and(|directory| !directory.is_dir());
        let lowest_layer = directory.and_then(|directory| directory.lowest_layer);
        let found =
            if has_no_parent { Found::default() } else { base.lookup(&path, &real, lowest_layer)? };
        Ok(Self { path, real, found, has_no_parent, ..Self::default() })
    }

    pub(crate) fn add(&mut self, aspect: Aspect, base: &Base) -> io::Result<()> {
        let Some(stat) = self.found.stat else { return Ok(()) };
        let source = || base.source(&self.path, &self.found);
        match aspect {
            Aspect::Target if stat.kind() == FileType::Symlink && self.target.is_none() => {
                self.target = Some(fs::read_link(source())?);
            }
            Aspect::Attributes if self.attributes.is_none() => {
                self.attributes = Some(files::xattrs(&source())?);
            }
            Aspect::Entries if stat.is_dir() && self.entries.is_none() => {
                self.entries = Some(base.entries(&self.path, &self.found)?);
            }
            Aspect::Content | Aspect::Metadata => {
                if self.found.layer.is_none() && !self.saw_stamp() {
                    // A write within the same timer tick as the last one could leave the ctime
                    // unchanged, so this waits for that tick to end. Some filesystems tick in whole
                    // seconds.
                    match stat.changed % clock::SECOND {
                        0 => clock::wait_past_second(stat.changed),
                        _ => clock::wait_past(stat.changed),
                    }
                }
                self.content |= aspect == Aspect::Content && !stat.is_dir();
                self.metadata |= aspect == Aspect::Metadata || stat.is_dir();
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the command could see the path's mtime. The `fstat` of an open file is not recorded,
    /// so reading a file counts too.
    pub(crate) fn saw_stamp(&self) -> bool {
        self.content || self.metadata
    }
}
