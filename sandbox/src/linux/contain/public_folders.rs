//! Tells a step's changes to the host's temporary folders from those of other programs.
//!
//! Any program may add a name to /tmp at any moment, and many commands `stat` it. Such a program
//! is not ordered with the agent's steps, so a real command could have run just before its write.
//! A speculation may therefore have seen any status that the folder has had since the last step.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::linux::clock::Stamp;
use crate::linux::files::Stat;

/// Holds the latest mtime that each folder has had at the end of a step.
#[derive(Default)]
pub(crate) struct PublicFolders(Mutex<FxHashMap<PathBuf, Stamp>>);

impl PublicFolders {
    pub(super) fn new(folders: Vec<PathBuf>) -> Self {
        Self(Mutex::new(folders.into_iter().map(|folder| (folder, 0)).collect()))
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.0.lock().expect("no holder panics").contains_key(path)
    }

    pub(crate) fn note_step(&self) {
        for (folder, latest) in self.0.lock().expect("no holder panics").iter_mut() {
            let modified = Stat::of(folder).ok().flatten().map_or(Stamp::MAX, |now| now.modified);
            *latest = modified.max(*latest);
        }
    }

    /// Whether this is a public folder that no step can have changed since it had this status.
    pub(crate) fn is_as_steps_left_it(&self, path: &Path, seen: Stat) -> bool {
        let folders = self.0.lock().expect("no holder panics");
        folders.get(path).is_some_and(|&latest| latest <= seen.modified)
    }
}
