//! Decides what each request depends on, and whether a speculation may make it at all.

mod directories;
mod hard_links;
mod host;
mod outside;
mod sockets;
mod stamps;
mod status;
mod writes;

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use rustix::fs::FileType;

use super::listener::{Answer, Trap};
use super::observations::Trace;
use super::paths::{Id, Paths, ROOT, Resolved};
use super::shared_files::SharedFiles;
use super::syscalls::{self, Name, Request};
use super::{emulate, interpreter};
use crate::linux::base::Base;
use crate::linux::clock::{self, Stamp};
use crate::linux::files::Stat;
use crate::linux::speculation::Speculation;
use crate::linux::verify::foreseen;
use crate::miss::miss_if;
use crate::{Aspect, Miss, Reason, Validator};
use sockets::Sockets;

pub(crate) struct Tracer<'a> {
    speculation: &'a Speculation,
    base: &'a Base,
    first_on_path: &'a Path,
    /// The folder of the speculation's own layer.
    folder: &'a Path,
    started: Stamp,
    /// The observations so far. The dependencies are kept in `paths` until the command ends.
    trace: Trace,
    /// No mtime that the command gives a file is earlier than this. It is `None` until the command writes.
    first_write: Option<Stamp>,
    /// For each thread, the path of a `stat` that was left to the kernel and may not be answered yet.
    unanswered_stats: FxHashMap<u32, Id>,
    paths: Paths<'a>,
    /// For each thread, the directory of a `stat(".")` that may be the start of bash's search for a
    /// program.
    dot_stats: FxHashMap<u32, Id>,
    has_merged_directory_open: bool,
    has_opened_directory: bool,
    has_removed_what_it_read: bool,
    shared_files: SharedFiles,
    sockets: Sockets,
    /// The end of the latest sleep so far.
    asleep_until: Stamp,
}

impl<'a> Tracer<'a> {
    pub(crate) fn new(speculation: &'a Speculation, started: Stamp) -> Result<Self, Miss> {
        let Speculation { shared, base, caller, folder, .. } = speculation;
        let folder = &folder.path;
        let mut paths = Paths::new(base, &shared.policy, folder)?;
        // These lookups come first, because the shell enters the workspace and the overlays' roots
        // are copied before tracing starts.
        for mount in base.layout.writable() {
            paths.resolve(ROOT, mount.at.as_os_str().as_bytes(), true, 0)?;
        }
        Ok(Self {
            speculation,
            base,
            first_on_path: caller.search_path().next().unwrap_or_default().as_ref(),
            folder,
            started,
            trace: Trace { coarse_start: clock::coarse_now(), ..Trace::default() },
            first_write: None,
            unanswered_stats: FxHashMap::default(),
            paths,
            dot_stats: FxHashMap::default(),
            has_merged_directory_open: false,
            has_opened_directory: false,
            has_removed_what_it_read: false,
            shared_files: SharedFiles::default(),
            sockets: Sockets::default(),
            asleep_until: 0,
        })
    }

    pub(crate) fn handle(&mut self, trap: &Trap) -> Result<Answer, Miss> {
        let request = syscalls::decode(trap);
        self.classify_dot_stat(trap, &request)?;
        self.finish_stats(Some(trap.tid));
        match request {
            Request::Open(name, flags) => return self.open(trap, name, flags),
            Request::OpenHow(name, how) => {
                // The fields of `open_how` are flags, mode and resolve.
                let is_in_root =
                    trap.read_word(how + 16)?.unwrap_or(0) & libc::RESOLVE_IN_ROOT != 0;
                miss_if(is_in_root, Reason::UnknownSyscall, "openat2 with RESOLVE_IN_ROOT")?;
                return self.open(trap, name, trap.read_word(how)?.unwrap_or(0) as _);
            }
            Request::Stat { name, buffer, allows_empty } => {
                return self.stat(trap, name, buffer, allows_empty);
            }
            Request::StatFs(name, address) => return self.stat_filesystem(trap, name, address),
            Request::Lookup(name, mode) => self.look_up(trap, name, mode)?,
            Request::ReadLink(name) => self.read(trap, name, Aspect::Target)?,
            Request::ReadXattrs(name) => self.read(trap, name, Aspect::Attributes)?,
            Request::Execute(name) => self.execute(trap, name)?,
            Request::Make(name) => self.make(trap, name)?,
            Request::Remove(name) => self.remove(trap, name)?,
            Request::Rename { from, to, exchange } => self.rename(trap, from, to, exchange)?,
            Request::Link { from, to } => self.link(trap, from, to)?,
            Request::Modify(name, edit) => self.modify(trap, name, edit)?,
            Request::Lock(name) => self.lock(trap, name)?,
            Request::Sleep(time, clock) => self.sleep(trap, time, clock)?,
            Request::RoutingSocket(kind) => return self.open_routing_socket(kind),
            Request::Connect(address) => self.connect(trap, address)?,
            Request::Bind(address) => self.bind(trap, address)?,
            Request::Send { socket, message, address } => {
                self.send(trap, socket, message, address)?
            }
            Request::SendMessage(socket, header) => self.send_message(trap, socket, header)?,
            Request::Host(request) => self.check_host_request(trap, request)?,
            Request::Harmless => {}
            Request::Unavailable => return Ok(Answer::Fail(libc::ENOSYS)),
            Request::Barred(reason) => {
                return Err(Miss::new(reason, syscalls::describe(trap.number)));
            }
        }
        Ok(Answer::Continue)
    }

    /// Fails if the speculation is stale already, so that nobody waits for its end in vain.
    pub(crate) fn check_so_far(&self) -> Result<(), Miss> {
        match self.is_sound() {
            true => self.paths.check_unchanged().and(self.check_names_unchanged()),
            false => Ok(()),
        }
    }

    fn check_names_unchanged(&self) -> Result<(), Miss> {
        self.paths.check_names_unchanged(&self.speculation.shared.config.touched_folders)
    }

    /// Fails if the writes that are expected to be committed first would make the speculation stale.
    pub(crate) fn check_foreseen(&self) -> Result<(), Miss> {
        for writer in self.speculation.control.foreseen() {
            for (path, change) in &writer.changes {
                if let Some(dependency) = self.paths.dependency_on(path) {
                    foreseen::check_dependency(dependency, change)?;
                }
            }
            if let Some(first_write) = self.first_write.filter(|_| self.knows_its_stamps()) {
                foreseen::check_stamps(first_write, "its output".as_ref(), &writer)?;
            }
        }
        Ok(())
    }

    /// Returns the trace. The command's processes must have ended.
    pub(crate) fn finish(&mut self) -> Result<Trace, Miss> {
        for (_, directory) in std::mem::take(&mut self.dot_stats) {
            self.observe_directory(directory)?;
        }
        self.finish_stats(None);
        if !self.shared_files.is_empty() {
            self.check_links_across_mounts()?;
        }
        if self.is_sound() {
            self.check_names_unchanged()?;
        }
        Ok(Trace {
            dependencies: self.paths.take_dependencies(),
            network: self.sockets.finish()?,
            has_relinked: !self.shared_files.is_empty(),
            linked_sources: self.shared_files.sources()?,
            ..std::mem::take(&mut self.trace)
        })
    }

    fn text(trap: &Trap, name: Name) -> Result<Option<Vec<u8>>, Miss> {
        Ok(if name.address == 0 { Some(Vec::new()) } else { trap.read_string(name.address)? })
    }

    fn resolve(&mut self, trap: &Trap, name: Name, path: &[u8]) -> Result<Resolved, Miss> {
        if path.starts_with(b"/") {
            return self.paths.resolve(ROOT, path, name.follow, trap.tid);
        }
        match self.paths.resolve_open(&link_to(trap, name), trap.tid)? {
            Resolved::Path(from) => self.paths.resolve(from, path, name.follow, trap.tid),
            Resolved::Processes if !path.is_empty() => {
                Err(Miss::new(Reason::ProcessState, "/proc"))
            }
            // /sys, where nothing is tracked, is the only other directory without a node.
            _ if path.split(|&byte| byte == b'/').any(|part| part == b"..") => {
                Err(Miss::new(Reason::IncompleteRecord, "a path that leaves /sys"))
            }
            Resolved::KernelFile => Ok(Resolved::KernelFile),
            _ => {
                // A descriptor may be closed or be no directory, but a thread always has a directory.
                if name.fd == libc::AT_FDCWD {
                    trap.is_unresolved.set(true);
                }
                Ok(Resolved::Nothing)
            }
        }
    }

    /// Returns the path that a name leads to, if that path is tracked.
    fn find(&mut self, trap: &Trap, name: Name) -> Result<Option<Id>, Miss> {
        let Some(path) = Self::text(trap, name)? else { return Ok(None) };
        Ok(match self.resolve(trap, name, &path)? {
            Resolved::Path(id) => Some(id),
            _ => None,
        })
    }

    /// Works like `find`, for a request that writes or that asks whether it may write.
    fn find_to_write(&mut self, trap: &Trap, name: Name) -> Result<Option<Id>, Miss> {
        let Some(path) = Self::text(trap, name)? else { return Ok(None) };
        match self.resolve(trap, name, &path)? {
            Resolved::Path(id) => Ok(Some(id)),
            untracked => self.write_as_on_host(&untracked, &path).map(|()| None),
        }
    }

    fn read(&mut self, trap: &Trap, name: Name, aspect: Aspect) -> Result<(), Miss> {
        self.find(trap, name)?.map_or(Ok(()), |id| self.observe(id, aspect))
    }

    fn look_up(&mut self, trap: &Trap, name: Name, mode: libc::c_int) -> Result<(), Miss> {
        let find = if mode & libc::W_OK == 0 { Self::find } else { Self::find_to_write };
        let Some(id) = find(self, trap, name)? else { return Ok(()) };
        self.access_as_on_host(id, mode)?;
        self.observe(id, Aspect::Lookup)
    }

    /// Records a read, unless it reads the command's own version of a file. What that version kept
    /// of the base was recorded when it was written.
    fn observe(&mut self, id: Id, aspect: Aspect) -> Result<(), Miss> {
        if !self.paths[id].dependency.found.is_dir() && self.own_version(id).is_some() {
            return Ok(());
        }
        let dependency = &self.paths[id].dependency;
        // Verification would find this too, but only after the whole run.
        let is_late = |stat: Stat| !stat.is_dir() && stat.has_changed_since(self.started);
        if aspect == Aspect::Content
            && dependency.found.layer.is_none()
            && dependency.found.stat.is_some_and(is_late)
            && self.is_sound()
        {
            return Err(Miss::at(Reason::Stale(aspect), &dependency.path));
        }
        self.paths.depend(id, aspect)
    }

    /// Returns what the speculation's own layer has at a path that the command has written.
    fn own_version(&self, id: Id) -> Option<Metadata> {
        let dependency =
            Some(&self.paths[id].dependency).filter(|dependency| dependency.writes.any())?;
        self.base.layout.upper(self.folder, &dependency.path)?.symlink_metadata().ok()
    }

    fn open(&mut self, trap: &Trap, mut name: Name, flags: libc::c_int) -> Result<Answer, Miss> {
        let has = |flag| flags & flag == flag;
        name.follow =
            !has(libc::O_NOFOLLOW) && (has(libc::O_PATH) || !has(libc::O_CREAT | libc::O_EXCL));
        let Some(path) = Self::text(trap, name)? else { return Ok(Answer::Continue) };
        let writes = flags & libc::O_ACCMODE != libc::O_RDONLY || has(libc::O_TRUNC);
        let id = match self.resolve(trap, name, &path)? {
            Resolved::Path(id) => id,
            Resolved::Processes => return Err(Miss::new(Reason::ProcessState, "/proc")),
            Resolved::Status if !writes => {
                self.read_status_as_on_host()?;
                let file = emulate::status(trap, &self.base.layout.root)?;
                return Ok(Answer::Open { file, close_on_exec: has(libc::O_CLOEXEC) });
            }
            Resolved::MountTable(table) if !writes => {
                let file = File::open(format!(
                    "/proc/{}/{table}",
                    self.speculation.shared.mount_table_pid
                ))?;
                return Ok(Answer::Open { file, close_on_exec: has(libc::O_CLOEXEC) });
            }
            Resolved::LongestBacklog if !writes => {
                let file = self.open_longest_backlog()?;
                return Ok(Answer::Open { file, close_on_exec: has(libc::O_CLOEXEC) });
            }
            untracked if writes => {
                return self.write_as_on_host(&untracked, &path).map(|()| Answer::Continue);
            }
            _ => return Ok(Answer::Continue),
        };
        self.open_as_on_host(trap, id, flags)?;
        match self.paths.kind_now(id)? {
            Some(FileType::Directory) if has(libc::O_TMPFILE) => {
                self.make_unnamed(id)?;
                self.note_discarded(id, 0);
            }
            Some(FileType::Directory) => {
                self.has_opened_directory |= self.paths[id].is_writable;
                self.has_merged_directory_open |= self.paths[id].is_copied_up;
                self.observe(id, Aspect::Metadata)?;
                if !has(libc::O_PATH) {
                    self.observe(id, Aspect::Entries)?;
                }
            }
            _ if has(libc::O_PATH) => self.observe(id, Aspect::Metadata)?,
            None if has(libc::O_CREAT) => self.create(id)?,
            None | Some(FileType::Symlink) => {}
            Some(_) if has(libc::O_DIRECTORY) || has(libc::O_CREAT | libc::O_EXCL) => {}
            Some(FileType::RegularFile) if writes => {
                self.open_for_writing(id, has(libc::O_TRUNC))?
            }
            Some(FileType::RegularFile) => self.observe(id, Aspect::Content)?,
            // The devices in /dev hold no state. Terminals, in /dev/pts, do.
            Some(_) if self.path(id).parent() == Some(Path::new("/dev")) => {}
            Some(_) => return Err(Miss::at(Reason::SpecialFile, self.path(id))),
        }
        Ok(Answer::Continue)
    }

    fn execute(&mut self, trap: &Trap, name: Name) -> Result<(), Miss> {
        let Some(mut path) = Self::text(trap, name)? else { return Ok(()) };
        let mut program = self.resolve(trap, name, &path)?;
        // The kernel follows up to four scripts, then a binary and its loader.
        for _ in 0..7 {
            let Resolved::Path(id) = program else { break };
            if self.paths.kind_now(id)? != Some(FileType::RegularFile) {
                break;
            }
            self.speculation.shared.policy.allow_program(Path::new(OsStr::from_bytes(&path)))?;
            self.speculation.shared.policy.allow_program(self.path(id))?;
            self.execute_as_on_host(id)?;
            self.observe(id, Aspect::Content)?;
            let Some(next) = interpreter::of(&self.seen(id)) else { break };
            path = next;
            program = self.resolve(trap, Name::WORKING_DIRECTORY, &path)?;
        }
        Ok(())
    }

    /// Whether the sound validator is in use. The others go without the tracer's early checks.
    fn is_sound(&self) -> bool {
        self.speculation.shared.config.validator == Validator::Traced
    }

    fn path(&self, id: Id) -> &Path {
        &self.paths[id].dependency.path
    }

    /// Returns the supervisor's path to what the command sees.
    fn seen(&self, id: Id) -> PathBuf {
        self.base.layout.seen(self.path(id))
    }
}

/// Returns the supervisor's /proc link to the directory or file that a name is relative to.
fn link_to(trap: &Trap, name: Name) -> PathBuf {
    match name.fd {
        libc::AT_FDCWD => format!("/proc/{}/cwd", trap.tid).into(),
        fd => format!("/proc/{}/fd/{fd}", trap.tid).into(),
    }
}
