//! Finds what the real directories hold at the paths that a commit will change.

use std::io;
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::steps::{Action, Step};
use crate::linux::files::{self, Stat};
use crate::linux::layer::Change;
use crate::linux::record::Record;

/// The state of the real directories at each path that a speculation changes.
#[derive(Default)]
pub(super) struct Targets {
    /// The removals that must come before the new files are put in place, deepest first.
    pub(super) removals: Vec<Step>,
    /// The changed paths that those removals free.
    pub(super) cleared: FxHashSet<PathBuf>,
    /// The status of each changed path that still exists after the removals.
    pub(super) existing: FxHashMap<PathBuf, Stat>,
}

impl Targets {
    pub(super) fn read(record: &Record) -> io::Result<Self> {
        let (layout, mut targets) = (&record.base.layout, Self::default());
        for (path, change) in &record.layer.changes {
            // Nothing exists yet beneath a new directory, even if a lookup there finds something
            // now.
            let is_reachable = layout.mount_of(path).is_some_and(|mount| mount.at == *path)
                || path
                    .parent()
                    .is_some_and(|parent| targets.existing.get(parent).is_some_and(Stat::is_dir));
            let real = layout.real(path);
            let Some(stat) = (if is_reachable { Stat::of(&real)? } else { None }) else { continue };
            let stays = match change {
                Change::Removed => false,
                Change::File(_) => !stat.is_dir(),
                Change::Directory(directory) => stat.is_dir() && !directory.is_opaque,
            };
            if stays {
                targets.existing.insert(path.clone(), stat);
            } else {
                targets.cleared.insert(path.clone());
                targets.clear(real, stat)?;
            }
        }
        Ok(targets)
    }

    fn clear(&mut self, real: PathBuf, expected: Stat) -> io::Result<()> {
        if expected.is_dir() {
            for child in files::entries(&real)?.keys().map(|name| real.join(name)) {
                if let Some(stat) = Stat::of(&child)? {
                    self.clear(child, stat)?;
                }
            }
        }
        self.removals.push(Step { path: real.into(), action: Action::Remove { expected } });
        Ok(())
    }
}
