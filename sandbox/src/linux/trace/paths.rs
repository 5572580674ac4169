//! Resolves paths as the kernel is about to, and keeps a dependency for each step of the way.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::ops::{Index, IndexMut};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use rustix::fs::FileType;

use super::link_cache::LinkCache;
use super::policy::Policy;
use super::procfs::{self, Proc};
use super::watch::NameWatch;
use crate::linux::base::Base;
use crate::linux::dependency::Dependency;
use crate::linux::files::Stat;
use crate::linux::{listing_order, mapped_writes};
use crate::miss::miss_if;
use crate::{Aspect, Miss, Reason};

/// An index into [`Paths`]. A directory has a lower index than the paths in it.
pub(super) type Id = usize;

pub(super) const ROOT: Id = 0;

/// The kernel's limits on symlinks in one lookup, and on the length of a name.
const MAX_LINKS: u32 = 40;
const MAX_NAME: usize = 255;

pub(super) struct Node {
    pub(super) dependency: Dependency,
    pub(super) parent: Id,
    pub(super) is_writable: bool,
    /// The path or something beneath it may have been written, which makes a directory a merged
    /// one.
    pub(super) is_copied_up: bool,
    children: FxHashMap<Box<[u8]>, Id>,
}

pub(super) enum Resolved {
    /// The lookup reaches the path's last component, which need not exist.
    Path(Id),
    /// The lookup fails on the way, or leads to a file that has no name any more.
    Nothing,
    /// The path names a pipe or a socket by its descriptor.
    Stream,
    /// The path names a file in /proc or /sys that is not tracked.
    KernelFile,
    /// The path names /proc itself, or an open file in it.
    Processes,
    MountTable(&'static str),
    /// The path names the caller's /proc/self/status.
    Status,
    LongestBacklog,
}

pub(super) struct Paths<'a> {
    base: &'a Base,
    policy: &'a Policy,
    /// The folder of the speculation's own layer.
    folder: &'a Path,
    nodes: Vec<Node>,
    watch: NameWatch,
    links: LinkCache,
}

impl<'a> Paths<'a> {
    pub(super) fn new(base: &'a Base, policy: &'a Policy, folder: &'a Path) -> Result<Self, Miss> {
        let dependency = Dependency::look_up(base, "/".into(), base.layout.root.clone(), None)?;
        let children = FxHashMap::default();
        let root =
            Node { dependency, parent: ROOT, is_writable: false, is_copied_up: false, children };
        let (watch, links) = (NameWatch::new()?, LinkCache::default());
        Ok(Self { base, policy, folder, nodes: vec![root], watch, links })
    }

    pub(super) fn resolve(
        &mut self,
        from: Id,
        path: &[u8],
        follow: bool,
        tid: u32,
    ) -> Result<Resolved, Miss> {
        self.walk(from, path, follow, tid, &mut 0)
    }

    /// Resolves one of the supervisor's /proc links to a process's open file or directory.
    pub(super) fn resolve_open(&mut self, link: &Path, tid: u32) -> Result<Resolved, Miss> {
        let target = match self.links.read(link) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Resolved::Nothing),
            target => target?,
        };
        // Pipes and sockets have no path.
        let Some(path) = target.strip_prefix(self.base.layout.root.as_os_str().as_bytes()) else {
            return Ok(Resolved::Stream);
        };
        if path.ends_with(b" (deleted)") && !Path::new(OsStr::from_bytes(&target)).exists() {
            // A removed directory still has a `..`, but no path to resolve that from.
            return match link.is_dir() {
                true => Err(Miss::new(Reason::IncompleteRecord, "a removed directory was in use")),
                false => check_unlinked(link).map(|()| Resolved::Nothing),
            };
        }
        match path.starts_with(b"/proc/") {
            true => Ok(Resolved::Processes),
            false => self.resolve(ROOT, path, false, tid),
        }
    }

    fn walk(
        &mut self,
        from: Id,
        path: &[u8],
        follow: bool,
        tid: u32,
        links: &mut u32,
    ) -> Result<Resolved, Miss> {
        let follow = follow || path.ends_with(b"/") || path.ends_with(b"/.");
        let mut parts =
            path.split(|&byte| byte == b'/').filter(|part| !matches!(part, [] | [b'.'])).peekable();
        let mut at = if path.starts_with(b"/") { ROOT } else { from };
        while let Some(part) = parts.next() {
            let next = match part {
                b".." => Resolved::Path(self[at].parent),
                b"sys" if at == ROOT && !parts.clone().any(|part| part == b"..") => {
                    return Ok(Resolved::KernelFile);
                }
                b"proc" if at == ROOT => {
                    return self.walk_proc(&parts.collect::<Vec<_>>(), follow, tid, links);
                }
                _ if part.len() > MAX_NAME => Resolved::Nothing,
                _ => Resolved::Path(self.child(at, part)?),
            };
            let Resolved::Path(next) = next else { return Ok(next) };
            let is_last = parts.peek().is_none();
            if is_last && !follow {
                return Ok(Resolved::Path(next));
            }
            match self.kind_now(next)? {
                Some(FileType::Symlink) if *links < MAX_LINKS => {
                    *links += 1;
                    let mut rest = self.target_now(next)?.into_os_string().into_vec();
                    parts.for_each(|part| rest.extend([b"/", part].concat()));
                    return self.walk(at, &rest, follow, tid, links);
                }
                Some(FileType::Symlink) => return Ok(Resolved::Nothing),
                kind if is_last || kind == Some(FileType::Directory) => at = next,
                _ => return Ok(Resolved::Nothing),
            }
        }
        Ok(Resolved::Path(at))
    }

    fn walk_proc(
        &mut self,
        parts: &[&[u8]],
        follow: bool,
        tid: u32,
        links: &mut u32,
    ) -> Result<Resolved, Miss> {
        if parts.is_empty() {
            return Ok(Resolved::Processes);
        }
        match procfs::classify(parts, tid, follow)? {
            Proc::Harmless => Ok(Resolved::KernelFile),
            Proc::Status => Ok(Resolved::Status),
            Proc::LongestBacklog => Ok(Resolved::LongestBacklog),
            Proc::MountTable(name) => Ok(Resolved::MountTable(name)),
            Proc::Link(link, rest) => match self.resolve_open(&link, tid)? {
                Resolved::Path(id) => self.walk(id, &rest.join(&b'/'), follow, tid, links),
                other => Ok(other),
            },
        }
    }

    fn child(&mut self, parent: Id, name: &[u8]) -> Result<Id, Miss> {
        if let Some(&known) = self[parent].children.get(name) {
            return Ok(known);
        }
        let (id, directory) = (self.nodes.len(), &self[parent]);
        let path = directory.dependency.path.join(OsStr::from_bytes(name));
        self.policy.allow_path(&path)?;
        miss_if(self.base.layout.is_unlike_host(&path), Reason::UnlikeHost, path.display())?;
        let mount =
            self.base.layout.mounts.iter().find(|mount| mount.at.as_os_str() == path.as_os_str());
        let (real, found, is_writable) = match mount {
            Some(mount) => (mount.real.clone(), None, mount.writable.is_some()),
            None => {
                let real = directory.dependency.real.join(OsStr::from_bytes(name));
                (real, Some(directory.dependency.found), directory.is_writable)
            }
        };
        let dependency = Dependency::look_up(self.base, path, real, found)?;
        if is_writable && dependency.found.is_dir() && dependency.found.lowest_layer.is_none() {
            self.watch.add(id, &dependency.real).map_err(|error| raced(error, &dependency.path))?;
        }
        if dependency.found.is_dir() && dependency.found.layer.is_some() {
            listing_order::reserve(self.base, self.folder, &dependency.path)?;
        }
        if is_writable && mount.is_none() && !self.may_be_replaced(parent) {
            self.check_fork_agrees(&dependency)?;
        }
        let is_merged_root = mount.is_some_and(|mount| matches!(mount.writable, Some((_, ""))));
        let is_copied_up = is_merged_root || dependency.found.layer.is_some();
        let children = FxHashMap::default();
        self.nodes.push(Node { dependency, parent, is_writable, is_copied_up, children });
        self[parent].children.insert(name.into(), id);
        Ok(id)
    }

    /// Checks that the overlay shows what was just recorded. The overlay remembers its first lookup
    /// of a name, even if the real file is replaced later, so this lookup also fixes what the
    /// command will find. Without it, the record could be newer than the command's view, and would
    /// then pass verification.
    fn check_fork_agrees(&self, dependency: &Dependency) -> Result<(), Miss> {
        let Dependency { path, real, found, .. } = dependency;
        let outline =
            |stat: Stat| (stat.shape, (!stat.is_dir()).then_some((stat.size, stat.modified)));
        if Stat::of(&self.base.layout.seen(path))?.map(outline) == found.stat.map(outline) {
            return Ok(());
        }
        let has_changed = found.layer.is_none() && Stat::of(real)? != found.stat;
        Err(Miss::at(
            if has_changed { Reason::ChangedDuringRun } else { Reason::IncompleteRecord },
            path,
        ))
    }

    pub(super) fn depend(&mut self, id: Id, aspect: Aspect) -> Result<(), Miss> {
        let dependency = &mut self.nodes[id].dependency;
        let is_first_listing = aspect == Aspect::Entries && dependency.entries.is_none();
        let is_first_read = aspect == Aspect::Content && !dependency.content;
        dependency.add(aspect, self.base).map_err(|error| raced(error, &dependency.path))?;
        if is_first_read {
            dependency.digest =
                mapped_writes::digest_if_needed(self.base, &dependency.path, &dependency.found)?;
        }
        if is_first_listing {
            listing_order::arrange(self.base, self.folder, dependency)?;
        }
        Ok(())
    }

    /// Returns the dependency on an absolute path, if the command has looked that path up.
    pub(super) fn dependency_on(&self, path: &Path) -> Option<&Dependency> {
        let child = |id: Id, name: &OsStr| self[id].children.get(name.as_bytes()).copied();
        path.iter().skip(1).try_fold(ROOT, child).map(|id| &self[id].dependency)
    }

    pub(super) fn ids(&self) -> std::ops::Range<Id> {
        0..self.nodes.len()
    }

    /// Returns the path and its ancestors, without the root.
    pub(super) fn ancestors(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(id), |&id| Some(self[id].parent)).take_while(|&id| id != ROOT)
    }

    /// Whether the command may have replaced what the base has at the path. A trap comes before its
    /// call takes effect, so such a path is looked up afresh each time.
    pub(super) fn may_be_replaced(&self, id: Id) -> bool {
        self[id].is_writable && self.ancestors(id).any(|id| self[id].dependency.writes.named)
    }

    /// Returns the kind of file that the command would find at the path now.
    pub(super) fn kind_now(&self, id: Id) -> Result<Option<FileType>, Miss> {
        let dependency = &self[id].dependency;
        let stat = match self.may_be_replaced(id) {
            true => Stat::of(&self.base.layout.seen(&dependency.path))?,
            false => dependency.found.stat,
        };
        Ok(stat.map(|stat| stat.kind()))
    }

    fn target_now(&mut self, id: Id) -> Result<PathBuf, Miss> {
        self.depend(id, Aspect::Target)?;
        let dependency = &self[id].dependency;
        match &dependency.target {
            Some(target) if !self.may_be_replaced(id) => Ok(target.clone()),
            _ => Ok(fs::read_link(self.base.layout.seen(&dependency.path))?),
        }
    }

    /// Fails if a real name that the command relied on came, went or changed while it ran.
    pub(super) fn check_names_unchanged(&self, touched_folders: &[PathBuf]) -> Result<(), Miss> {
        self.watch.for_each_event(|directory, name, came_or_went| {
            let directory = &self[directory];
            let path = directory.dependency.path.join(name);
            // A parent's commit changes only what its layer hides from this speculation.
            let is_hidden = self.base.chain.iter().any(|layer| layer.changes.contains_key(&path));
            let was_listed = came_or_went && directory.dependency.entries.is_some();
            let was_used = was_listed || directory.children.contains_key(name.as_bytes());
            let is_touched = !came_or_went && touched_folders.contains(&directory.dependency.path);
            miss_if(!is_hidden && !is_touched && was_used, Reason::ChangedDuringRun, path.display())
        })
    }

    /// Fails if a real file that the command has read is not as it was, or if the commit of a parent
    /// has moved an mtime that the command could see.
    pub(super) fn check_unchanged(&self) -> Result<(), Miss> {
        let dependencies =
            self.nodes.iter().filter(|node| node.is_writable).map(|node| &node.dependency);
        for Dependency { path, real, found, .. } in
            dependencies.filter(|dependency| dependency.content)
        {
            let placed = |layer: usize| self.base.chain[layer].placed.get()?.get(path);
            match (found.layer.map(placed), found.stat) {
                (None, seen) if Stat::of(real)? != seen => {
                    return Err(Miss::at(Reason::Stale(Aspect::Content), path));
                }
                (Some(Some(placed)), Some(seen)) if placed.modified != seen.modified => {
                    return Err(Miss::at(Reason::StampOrder, path));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes the dependencies and leaves the watch open, because closing it takes milliseconds.
    pub(super) fn take_dependencies(&mut self) -> Vec<Dependency> {
        self.nodes.drain(..).map(|node| node.dependency).collect()
    }
}

/// Fails for an open file that has lost its name but still has a link count. A removed file of the
/// base keeps its count, where that of a real file drops, and any other has a name that is unknown.
pub(super) fn check_unlinked(link: &Path) -> Result<(), Miss> {
    let target = link.read_link().unwrap_or_default();
    let is_removed = target.as_os_str().as_bytes().ends_with(b" (deleted)");
    let is_still_linked = is_removed && link.metadata().is_ok_and(|file| file.nlink() > 0);
    miss_if(is_still_linked, Reason::OpenFile, target.file_name().unwrap_or_default().display())
}

/// Converts an error into a miss. If a path that existed a moment ago is gone, another program has
/// changed it.
fn raced(error: std::io::Error, path: &Path) -> Miss {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Miss::at(Reason::ChangedDuringRun, path),
        _ => error.into(),
    }
}

impl Index<Id> for Paths<'_> {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl IndexMut<Id> for Paths<'_> {
    fn index_mut(&mut self, id: Id) -> &mut Node {
        &mut self.nodes[id]
    }
}
