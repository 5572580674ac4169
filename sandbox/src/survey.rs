//! Describes the writable folders for the audit. It looks only at the files themselves, and shares
//! no reasoning with verification, whose work it is there to check.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::contain::{Layout, Mount};
use crate::files::{self, Stat};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survey {
    /// The paths that differ from the first survey's; `None` for one that is gone.
    pub changed: BTreeMap<String, Option<Entry>>,
    /// If the last step was a commit: the writable paths whose content, metadata or absence it saw.
    pub read: Vec<String>,
    /// If the last step was a commit: it listed a directory that it or its parents had changed.
    pub listed_own_changes: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Kind, mode, owner, extended attributes, and the first name of a file with several.
    pub attributes: String,
    /// A digest of the bytes, or of a symlink's target. A cache's stamps and inodes are left out.
    pub content: String,
    /// Nanoseconds since 1970, or `None` if the first survey found the same.
    pub modified: Option<i128>,
    pub is_directory: bool,
}

/// Each path, as a command sees it, with the `Stat` that its entry was made from.
type Tree = FxHashMap<PathBuf, (Stat, Entry)>;

#[derive(Default)]
pub(crate) struct Surveyor {
    first: Option<Tree>,
    last: Tree,
}

impl Surveyor {
    pub(crate) fn survey(
        &mut self,
        layout: &Layout,
    ) -> io::Result<BTreeMap<String, Option<Entry>>> {
        let mut tree = Tree::default();
        for mount in layout.writable() {
            self.walk(layout, mount, &mount.at, &mount.real, &mut tree)?;
        }
        let first = self.first.get_or_insert_with(|| tree.clone());
        let (links, first_links) = (first_names(&tree), first_names(first));
        let mut changed: BTreeMap<_, _> =
            first.keys().filter(|it| !tree.contains_key(*it)).map(|it| (text(it), None)).collect();
        for (path, (stat, entry)) in &tree {
            let (before, name) = (first.get(path), links.get(path));
            if before.map(|(_, entry)| entry) != Some(entry) || name != first_links.get(path) {
                let mut entry = entry.clone();
                entry.attributes +=
                    &name.map(|name| format!(" = {}", text(name))).unwrap_or_default();
                entry.modified = entry
                    .modified
                    .filter(|_| before.is_none_or(|(it, _)| it.modified != stat.modified));
                changed.insert(text(path), Some(entry));
            }
        }
        self.last = tree;
        Ok(changed)
    }

    fn walk(
        &mut self,
        layout: &Layout,
        mount: &Mount,
        path: &Path,
        real: &Path,
        tree: &mut Tree,
    ) -> io::Result<()> {
        let Some(stat) = Stat::of(real)? else { return Ok(()) };
        // The home folder is too large to walk. Only what its overlay has copied up can have changed.
        if let Some((upper, host)) = layout.overlay_parts(mount) {
            let inside = path.strip_prefix(&mount.at).expect("the walk stays in its mount");
            if Stat::of(&upper.join(inside))?.is_none() {
                return Ok(());
            }
            self.meet_host_file(path, &host.join(inside), real)?;
        }
        let entry = match self.last.remove(path) {
            Some((known, entry)) if known == stat => entry,
            _ => match describe(path, real, stat) {
                // A background process removed it.
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                entry => entry?,
            },
        };
        tree.insert(path.to_owned(), (stat, entry));
        if stat.is_dir() {
            for name in files::entries(real).unwrap_or_default().keys() {
                self.walk(layout, mount, &path.join(name), &real.join(name), tree)?;
            }
        }
        Ok(())
    }

    /// Adds to the first survey the host's version of a home file, and of any that are gone from it.
    fn meet_host_file(&mut self, path: &Path, host: &Path, real: &Path) -> io::Result<()> {
        let (Some(first), Some(stat)) = (&mut self.first, Stat::of(host)?) else { return Ok(()) };
        let mut met = vec![(path.to_owned(), host.to_owned())];
        if stat.is_dir() {
            let gone = files::entries(host)?
                .into_keys()
                .filter(|name| real.join(name).symlink_metadata().is_err());
            met.extend(gone.map(|name| (path.join(&name), host.join(&name))));
        }
        for (path, host) in met {
            if let (false, Some(stat)) = (first.contains_key(&path), Stat::of(&host)?) {
                first.insert(path.clone(), (stat, describe(&path, &host, stat)?));
            }
        }
        Ok(())
    }
}

fn describe(path: &Path, real: &Path, stat: Stat) -> io::Result<Entry> {
    // After this, any write moves the ctime, and so cannot hide behind this description.
    clock::wait_past(stat.changed);
    let xattrs = files::all_xattrs(real)?;
    let xattrs = xattrs
        .iter()
        .map(|(name, value)| format!(" {}={}", name.escape_ascii(), value.escape_ascii()));
    let attributes = format!(
        "{:o} {}:{}{}",
        stat.shape.mode,
        stat.shape.uid,
        stat.shape.gid,
        String::from_iter(xattrs)
    );
    let short = |hash: blake3::Hash| hash.to_hex()[..16].to_owned();
    let is_file = stat.kind() == FileType::RegularFile;
    let is_git_index = is_file && path.ends_with(".git/index");
    let content =
        match is_git_index.then(|| fs::read(real)).transpose()?.and_then(|it| staged_files(&it)) {
            Some(staged) => short(staged),
            // Bytecode holds its source's mtime, and sets in the order of a random hash seed.
            None if is_file && path.extension().is_some_and(|it| it == "pyc") => {
                format!("{} bytes", stat.size)
            }
            None => short(files::digest(real, stat.kind())?),
        };
    // Whether git bothers to write its index again depends on the absolute stamps of the files.
    let modified = Some(stat.modified).filter(|_| !is_git_index && !path.ends_with(".git"));
    Ok(Entry { attributes, content, modified, is_directory: stat.is_dir() })
}

/// A digest of the modes, object ids and names in a git index of version 2, without its `stat` data.
fn staged_files(index: &[u8]) -> Option<blake3::Hash> {
    let (count, mut rest) = index.strip_prefix(b"DIRC\0\0\0\x02")?.split_first_chunk()?;
    let mut hasher = blake3::Hasher::new();
    for _ in 0..u32::from_be_bytes(*count) {
        let end = 62 + memchr::memchr(0, rest.get(62..)?)?;
        hasher.update(&rest[24..28]).update(&rest[40..=end]);
        rest = rest.get((end + 1).next_multiple_of(8)..)?;
    }
    Some(hasher.finalize())
}

/// For each file with several names, the first of them.
fn first_names(tree: &Tree) -> FxHashMap<&PathBuf, &PathBuf> {
    let linked = || tree.iter().filter(|(_, (stat, _))| !stat.is_dir() && stat.links > 1);
    let mut first: FxHashMap<u64, &PathBuf> = FxHashMap::default();
    for (path, (stat, _)) in linked() {
        first.entry(stat.inode).and_modify(|it| *it = path.min(it)).or_insert(path);
    }
    linked().map(|(path, (stat, _))| (path, first[&stat.inode])).collect()
}

/// Keeps apart paths that lossy UTF-8 would not.
pub(crate) fn text(path: &Path) -> String {
    path.to_str()
        .map_or_else(|| path.as_os_str().as_bytes().escape_ascii().to_string(), String::from)
}
