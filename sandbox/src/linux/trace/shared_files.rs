//! Keeps track of the base's files that have several names, once a command removes or adds a name.
//!
//! An overlay treats each name as a file of its own. Removing one leaves the link count of the
//! others as it was, and linking or renaming one makes a copy. So the tracer corrects what `stat`
//! shows, and the commit links the real file wherever the layer holds such a copy. That is right
//! only while nothing changes the file itself.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use crate::linux::files::Stat;
use crate::miss::miss_if;
use crate::{Miss, Reason};

/// All speculations together may hold this many copies. Each is kept open, and most systems allow
/// a process 1,024 descriptors unless it asks for more.
const MOST_COPIES: usize = 600;

static COPIES_HELD: AtomicUsize = AtomicUsize::new(0);

/// The device and the inode number that the overlay shows for a file.
pub(super) type Inode = (u64, u64);

#[derive(Default)]
pub(super) struct SharedFiles {
    files: Vec<SharedFile>,
    /// The index in `files` for the inode of each original and each copy.
    indices: FxHashMap<Inode, usize>,
    copies: usize,
}

struct SharedFile {
    inode: Inode,
    /// The link count in the base.
    links: u64,
    /// The names in the overlay that may no longer lead to the original.
    touched: Vec<PathBuf>,
    copies: Vec<FileCopy>,
}

struct FileCopy {
    /// The file in the upper directory. Holding it keeps its inode number from being used again.
    upper: File,
    status: Stat,
    /// The path that it was copied from, as commands see it.
    source: PathBuf,
}

impl SharedFiles {
    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Notes that a name of an original is about to be removed, replaced or copied. Returns the
    /// original's index.
    pub(super) fn touch(&mut self, seen: &Path) -> io::Result<usize> {
        let status = seen.symlink_metadata()?;
        let (inode, links) = (inode_of(&status), status.nlink());
        let index = *self.indices.entry(inode).or_insert(self.files.len());
        if index == self.files.len() {
            self.files.push(SharedFile { inode, links, touched: Vec::new(), copies: Vec::new() });
        }
        let touched = &mut self.files[index].touched;
        if !touched.iter().any(|name| name == seen) {
            touched.push(seen.into());
        }
        Ok(index)
    }

    /// Has the overlay copy an original now, so that the copy's inode is known before the command
    /// can reach it.
    pub(super) fn copy(&mut self, source: &Path, seen: &Path, upper: &Path) -> Result<(), Miss> {
        self.copies += 1;
        let held = COPIES_HELD.fetch_add(1, Ordering::Relaxed);
        miss_if(held >= MOST_COPIES, Reason::HardLink, "it links too many linked files")?;
        let index = self.touch(seen)?;
        fs::set_permissions(seen, seen.symlink_metadata()?.permissions())?;
        let upper = File::options().read(true).custom_flags(libc::O_PATH).open(upper)?;
        let (status, inode) = (Stat::from(&upper.metadata()?), inode_of(&seen.symlink_metadata()?));
        let original = &mut self.files[index];
        let can_stand_in = inode.0 == original.inode.0 && inode != original.inode;
        miss_if(!can_stand_in, Reason::HardLink, source.display())?;
        original.copies.push(FileCopy { upper, status, source: source.into() });
        self.indices.insert(inode, index);
        Ok(())
    }

    /// Returns the inode of the original that a name in the overlay stands for, if it is tracked.
    pub(super) fn original_at(&self, seen: &Path) -> Option<Inode> {
        let status = (!self.is_empty()).then(|| seen.symlink_metadata().ok())??;
        Some(self.files[*self.indices.get(&inode_of(&status))?].inode)
    }

    /// Returns the inode number and link count that a tracked file would have outside an overlay.
    pub(super) fn real_status(&self, inode: Inode) -> io::Result<Option<(u64, u64)>> {
        let Some(&index) = self.indices.get(&inode) else { return Ok(None) };
        let SharedFile { inode, links, touched, copies } = &self.files[index];
        let is_gone =
            |name: &&PathBuf| !name.symlink_metadata().is_ok_and(|now| inode_of(&now) == *inode);
        let mut links = links.saturating_sub(touched.iter().filter(is_gone).count() as u64);
        for copy in copies {
            links += copy.upper.metadata()?.nlink();
        }
        Ok(Some((inode.1, links)))
    }

    /// Returns the source of each copy, by the copy's inode in the upper directory. Fails if a copy
    /// has changed, which a call can do if it was let through just before the copy got its name.
    pub(super) fn sources(&self) -> Result<FxHashMap<u64, PathBuf>, Miss> {
        let copies = self.files.iter().flat_map(|file| &file.copies);
        let source = |FileCopy { upper, status, source }: &FileCopy| {
            let is_intact = Stat::from(&upper.metadata()?).is_relinked(status);
            miss_if(!is_intact, Reason::HardLink, source.display())?;
            Ok((status.inode, source.clone()))
        };
        copies.map(source).collect()
    }
}

impl Drop for SharedFiles {
    fn drop(&mut self) {
        COPIES_HELD.fetch_sub(self.copies, Ordering::Relaxed);
    }
}

fn inode_of(status: &Metadata) -> Inode {
    (status.dev(), status.ino())
}
