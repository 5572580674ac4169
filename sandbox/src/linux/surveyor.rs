//! Surveys the writable folders for the audit. The survey looks only at the files themselves, and
//! shares no logic with verification, because it exists to check verification.

mod git_index;
pub(crate) mod snapshot;

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::linux::clock::{self, Stamp};
use crate::linux::contain::{Layout, Mount};
use crate::linux::files::{self, Stat};
use crate::linux::storage::{self, Blocks};
use crate::linux::tree::{self, ShortPath};
use crate::{Entry, Survey};
use snapshot::Snapshot;

/// Maps each path, as a command sees it, to its entry and to the `Stat` that the entry was made
/// from.
type Tree = FxHashMap<PathBuf, (Stat, Entry)>;

#[derive(Default)]
pub(crate) struct Surveyor {
    first: Option<Tree>,
    last: Tree,
}

impl Surveyor {
    /// Compares the folders with the first survey, and copies the changed files into the folder
    /// `copies`.
    pub(crate) fn survey(&mut self, layout: &Layout, copies: &Path) -> io::Result<Survey> {
        let mut tree = Tree::default();
        for mount in layout.writable() {
            self.walk(layout, mount, &mut tree)?;
        }
        let first = self.first.get_or_insert_with(|| tree.clone());
        let (mut survey, mut snapshot) = (Survey::default(), Snapshot::new(layout, copies));
        for path in first.keys().filter(|path| !tree.contains_key(*path)) {
            survey.changed.insert(text(path), None);
            snapshot.note_removed(path);
        }
        let now = clock::now();
        for (path, (stat, entry)) in &tree {
            let before = first.get(path);
            // The mtime of an untouched mount point comes from the sandbox's start, and not from
            // any turn.
            let is_made_by_sandbox = || layout.mounts.iter().any(|mount| mount.at == *path);
            let is_touched = before.is_none_or(|(old, _)| old.modified != stat.modified);
            if stat.modified <= now && (is_touched || !stat.is_dir() || !is_made_by_sandbox()) {
                survey.newest_stamp = survey.newest_stamp.max(stat.modified);
            }
            if before.map(|(_, entry)| entry) != Some(entry) {
                let copy = snapshot.note_present(path, stat, &entry.content, is_touched);
                let modified = entry.modified.filter(|_| is_touched);
                survey.changed.insert(text(path), Some(Entry { copy, modified, ..entry.clone() }));
            }
        }
        survey.snapshot = snapshot.store();
        self.last = tree;
        Ok(survey)
    }

    fn walk(&mut self, layout: &Layout, mount: &Mount, tree: &mut Tree) -> io::Result<()> {
        tree::walk(&mount.real, |found| {
            let path = tree::join(&mount.at, found.relative);
            let Some(stat) = Stat::of(found.path)? else { return Ok(false) };
            // The home folder is too large to walk. Only what its overlay has copied up can have changed.
            if let Some((upper, host)) = layout.overlay_parts(mount) {
                if Stat::of(&ShortPath::new(&tree::join(upper, found.relative))?)?.is_none() {
                    return Ok(false);
                }
                if let Ok(host) = ShortPath::new(&tree::join(host, found.relative)) {
                    self.add_host_version(&path, &host, found.path)?;
                }
            }
            let entry = match self.last.remove(&path) {
                Some((known, entry)) if known == stat => entry,
                _ => describe(&path, found.path, stat)?,
            };
            tree.insert(path, (stat, entry));
            Ok(true)
        })
    }

    /// Adds the host's version of a home file to the first survey. For a directory, it also adds
    /// the entries that have been removed.
    fn add_host_version(&mut self, path: &Path, host: &Path, real: &Path) -> io::Result<()> {
        let (Some(first), Some(stat)) = (&mut self.first, Stat::of(host)?) else { return Ok(()) };
        let mut paths = vec![(path.to_owned(), host.to_owned())];
        if stat.is_dir() {
            let gone = files::entries(host)?
                .into_keys()
                .filter(|name| real.join(name).symlink_metadata().is_err());
            paths.extend(gone.map(|name| (path.join(&name), host.join(&name))));
        }
        for (path, host) in paths {
            if let (false, Some(stat)) = (first.contains_key(&path), Stat::of(&host)?) {
                match describe(&path, &host, stat) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    entry => drop(first.insert(path, (stat, entry?))),
                }
            }
        }
        Ok(())
    }
}

fn describe(path: &Path, real: &Path, stat: Stat) -> io::Result<Entry> {
    // After this wait any write moves the ctime, so a cached entry cannot hide a change.
    clock::wait_past(stat.changed);
    let is_git_index = stat.kind().is_file() && path.ends_with(".git/index");
    let staged = is_git_index.then(|| fs::read(real)).transpose()?;
    let digest = match staged.and_then(|index| git_index::staged_files(&index)) {
        Some(staged) => staged,
        None => files::digest(real, stat.kind())?,
    };
    // Whether git bothers to write its index again depends on the absolute stamps of the files.
    let modified: Option<Stamp> =
        Some(stat.modified).filter(|_| !is_git_index && !path.ends_with(".git"));
    Ok(Entry {
        attributes: attributes(real, stat)?,
        content: digest.to_hex()[..24].to_owned(),
        copy: None,
        modified,
    })
}

fn attributes(real: &Path, stat: Stat) -> io::Result<String> {
    let mut words = vec![format!("{:o} {}:{}", stat.shape.mode, stat.shape.uid, stat.shape.gid)];
    for (name, value) in files::all_xattrs(real)? {
        words.push(format!("{}={}", name.escape_ascii(), value.escape_ascii()));
    }
    if let flags @ 1.. = storage::flags(real, stat.kind()) {
        words.push(format!("flags {flags:#x}"));
    }
    if stat.kind().is_file() && matches!(Blocks::of(real)?, Blocks::Sparse | Blocks::Irregular) {
        words.push(format!("{} blocks", real.metadata()?.blocks()));
    }
    if !stat.is_dir() && stat.links > 1 {
        words.push(format!("{} names", stat.links));
    }
    Ok(words.join(" "))
}

/// Turns a path into text. It escapes a path that is not UTF-8, since lossy conversion could make
/// two paths equal.
pub(crate) fn text(path: &Path) -> String {
    path.to_str()
        .map_or_else(|| path.as_os_str().as_bytes().escape_ascii().to_string(), String::from)
}
