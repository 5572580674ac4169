//! Walks and copies directory trees, which a command can make deeper than any path may be long.

use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use rustix::fs::{Mode, OFlags};

use crate::linux::files::{self, Context, Stat};

/// A path of this many bytes is still below `PATH_MAX` with one more name added to it.
const LONGEST: usize = 3500;

/// A form of a path that system calls accept, however long the path is.
pub(crate) struct ShortPath {
    path: PathBuf,
    /// The open ancestor that a long path is written relative to.
    _ancestor: Option<OwnedFd>,
}

impl ShortPath {
    pub(crate) fn new(long: &Path) -> io::Result<Self> {
        if long.as_os_str().len() <= LONGEST {
            return Ok(Self { path: long.into(), _ancestor: None });
        }
        let (mut path, mut ancestor) = (PathBuf::new(), None);
        for name in long {
            if path.as_os_str().len() + name.len() > LONGEST {
                let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
                let opened = rustix::fs::open(&path, flags, Mode::empty())?;
                path = format!("/proc/self/fd/{}", opened.as_raw_fd()).into();
                ancestor = Some(opened);
            }
            path.push(name);
        }
        Ok(Self { path, _ancestor: ancestor })
    }
}

impl Deref for ShortPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

/// One entry of a tree.
pub(crate) struct TreeEntry<'a> {
    /// The entry's path from the tree's root, which is empty for the root itself.
    pub(crate) relative: &'a Path,
    /// The path to use in system calls.
    pub(crate) path: &'a Path,
    pub(crate) is_dir: bool,
}

/// Visits each directory before its entries. `visit` returns whether to go into a directory.
/// An entry that another process removes meanwhile is left out.
pub(crate) fn walk(
    root: &Path,
    mut visit: impl FnMut(TreeEntry<'_>) -> io::Result<bool>,
) -> io::Result<()> {
    let mut pending = vec![(PathBuf::new(), true)];
    while let Some((relative, is_dir)) = pending.pop() {
        let entries = ShortPath::new(&join(root, &relative)).and_then(|path| {
            let descends = visit(TreeEntry { relative: &relative, path: &path, is_dir })? && is_dir;
            if descends { files::entries(&path) } else { Ok(files::Entries::new()) }
        });
        match entries {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            entries => pending.extend(
                entries?.into_iter().rev().map(|(name, kind)| (relative.join(name), kind.is_dir())),
            ),
        }
    }
    Ok(())
}

/// Unlike [`Path::join`], this adds no slash for an empty path, which would follow a symlink.
pub(crate) fn join(root: &Path, relative: &Path) -> PathBuf {
    if relative.as_os_str().is_empty() { root.into() } else { root.join(relative) }
}

/// Copies a folder to a path that does not exist yet, with its modes, owners, mtimes and hard links.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let (mut links, mut directories) = (HardLinks::default(), Vec::new());
    // Outside an overlay's layers, an attribute such as `user.overlay.opaque` belongs to the user.
    let copy_attributes =
        |from: &Path, to: &Path| files::copy_attributes(from, to, &files::all_xattrs(from)?);
    // Creating the target first reports a missing parent, which `walk` would mistake for an entry
    // that has gone.
    fs::create_dir(to).context(to.display())?;
    walk(from, |entry| {
        let Some(stat) = Stat::of(entry.path)? else { return Ok(false) };
        let target = join(to, entry.relative);
        let copy = ShortPath::new(&target)?;
        if stat.is_dir() {
            directories.push(entry.relative.to_owned());
            fs::create_dir_all(&*copy)
        } else {
            links.link_or(&stat, &target, || {
                files::copy_content(entry.path, &copy)?;
                copy_attributes(entry.path, &copy)
            })
        }
        .context(target.display())?;
        Ok(true)
    })?;
    directories.iter().rev().try_for_each(|relative| {
        let [original, copy] = [from, to].map(|root| ShortPath::new(&join(root, relative)));
        copy_attributes(&original?, &copy?)
    })
}

/// Recreates hard links while files are copied, by remembering the first copy of each inode.
#[derive(Default)]
pub(crate) struct HardLinks {
    first_copies: FxHashMap<u64, PathBuf>,
}

impl HardLinks {
    /// Makes `target` a link to an earlier copy of the file that `original` describes. If there is
    /// no such copy, this calls `create`.
    pub(crate) fn link_or(
        &mut self,
        original: &Stat,
        target: &Path,
        create: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        match self.first_copies.get(&original.inode).filter(|_| original.links > 1) {
            Some(first) => fs::hard_link(&*ShortPath::new(first)?, &*ShortPath::new(target)?)?,
            None => create()?,
        }
        if original.links > 1 {
            self.first_copies.entry(original.inode).or_insert_with(|| target.into());
        }
        Ok(())
    }
}
