//! Rejects a speculation that could tell the sandbox from the host. These checks apply only where
//! real commands run outside the sandbox.

use std::fmt::Display;
use std::path::Path;

use rustix::process::getrlimit;

use super::Tracer;
use crate::linux::limits::RESOURCES;
use crate::linux::trace::listener::Trap;
use crate::linux::trace::paths::{Id, Resolved};
use crate::linux::trace::syscalls::{self, HostRequest};
use crate::miss::miss_if;
use crate::{Miss, Reason};

impl Tracer<'_> {
    /// Calls `is_unlike` only where real commands run outside the sandbox.
    fn refuse_if(&self, is_unlike: impl FnOnce() -> bool, what: impl Display) -> Result<(), Miss> {
        miss_if(self.base.layout.on_host && is_unlike(), Reason::UnlikeHost, what)
    }

    pub(super) fn open_as_on_host(&self, trap: &Trap, id: Id, flags: i32) -> Result<(), Miss> {
        let path = self.path(id);
        let is_unlike = || match path.to_str() {
            Some("/dev") => true,
            // bash opens the terminal when it starts, and closes it at once.
            Some("/dev/tty") => {
                self.speculation.caller.has_terminal
                    && (flags & libc::O_NONBLOCK == 0 || !runs(trap, "bash"))
            }
            // In a user namespace, all other owners look like nobody. bash reads only its own line.
            Some("/etc/passwd" | "/etc/group") => {
                self.base.layout.hides_owners && !runs(trap, "bash")
            }
            _ => false,
        };
        self.refuse_if(is_unlike, path.display())
    }

    /// git ends its search for a repository where the device changes, as at an overlay's root.
    pub(super) fn stat_as_on_host(&self, trap: &Trap, id: Id) -> Result<(), Miss> {
        let is_unlike = || {
            let node = &self.paths[id];
            node.dependency.found.stat.is_none()
                && self.path(id).ends_with(".git")
                && self.is_mount_point(node.parent)
                && runs(trap, "git")
        };
        self.refuse_if(is_unlike, "git found no repository")
    }

    /// The rest of the host is read-only in the sandbox, but may be writable for the caller.
    pub(super) fn access_as_on_host(&self, id: Id, mode: i32) -> Result<(), Miss> {
        let node = &self.paths[id];
        let is_unlike =
            || mode & libc::W_OK != 0 && !node.is_writable && node.dependency.found.stat.is_some();
        self.refuse_if(is_unlike, self.path(id).display())
    }

    /// /proc and /sys are read-only in the sandbox. A speculation's output goes to pipes, which can
    /// be opened again. That would fail for a socket, and could truncate a file.
    pub(super) fn write_as_on_host(&self, untracked: &Resolved, path: &[u8]) -> Result<(), Miss> {
        let is_unlike = || match untracked {
            Resolved::Path(_) | Resolved::Nothing => false,
            Resolved::Stream => !self.speculation.caller.writes_to_pipes,
            _ => true,
        };
        self.refuse_if(is_unlike, String::from_utf8_lossy(path))
    }

    /// Attributes outside `user.` and `system.` need privileges.
    pub(super) fn set_xattr_as_on_host(&self, name: &[u8]) -> Result<(), Miss> {
        let is_unlike = || !(name.starts_with(b"user.") || name.starts_with(b"system."));
        self.refuse_if(is_unlike, String::from_utf8_lossy(name))
    }

    /// A set-id program gains no privileges in the sandbox.
    pub(super) fn execute_as_on_host(&self, id: Id) -> Result<(), Miss> {
        let mode = self.paths[id].dependency.found.stat.map_or(0, |stat| stat.shape.mode);
        self.refuse_if(|| mode & (libc::S_ISUID | libc::S_ISGID) != 0, self.path(id).display())
    }

    /// Neither a link nor a rename leads from one overlay to another.
    pub(super) fn move_as_on_host(&self, from: Id, to: Id) -> Result<(), Miss> {
        let mount = |id| self.base.layout.mount_of(self.path(id)).map(|mount| &mount.at);
        self.refuse_if(|| mount(from) != mount(to), self.path(to).display())
    }

    /// An overlay's root cannot be removed, and belongs to the supervisor's user even where the
    /// real folder does not.
    pub(super) fn change_as_on_host(&self, id: Id) -> Result<(), Miss> {
        self.refuse_if(|| self.is_mount_point(id), self.path(id).display())
    }

    pub(super) fn read_status_as_on_host(&self) -> Result<(), Miss> {
        self.refuse_if(|| true, "/proc/self/status")
    }

    pub(super) fn check_host_request(&self, trap: &Trap, request: HostRequest) -> Result<(), Miss> {
        let is_unlike = match request {
            HostRequest::Interfaces | HostRequest::Privilege => true,
            HostRequest::Process(pid) => pid != 0 && !self.is_own_process(pid),
            // The caller may be in the group that 0 names.
            HostRequest::Signal(pid) => !self.is_own_process(pid),
            HostRequest::Limit { pid, resource, new } => {
                let known = RESOURCES.iter().find(|known| **known as u32 == resource);
                let ours = known.map_or(0, |&known| getrlimit(known).maximum.unwrap_or(u64::MAX));
                pid != 0 || (new != 0 && trap.read_word(new + 8)?.is_some_and(|hard| hard > ours))
            }
        };
        self.refuse_if(|| is_unlike, syscalls::describe(trap.number))
    }

    /// Whether a pid can only mean one of the speculation's processes. A pid that the host uses too
    /// may be meant for the host's process.
    fn is_own_process(&self, pid: i32) -> bool {
        let folder = format!("/proc/{}", pid.unsigned_abs());
        self.base.layout.seen(folder.as_ref()).exists() && !Path::new(&folder).exists()
    }

    pub(super) fn is_mount_point(&self, id: Id) -> bool {
        self.base.layout.mounts.iter().any(|mount| mount.at == self.path(id))
    }
}

fn runs(trap: &Trap, program: &str) -> bool {
    std::fs::read_link(format!("/proc/{}/exe", trap.tid)).is_ok_and(|exe| exe.ends_with(program))
}
