//! Follows a client's process, which may have become the shell.

use std::fs;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

pub(crate) struct Client {
    pub(crate) pid: Pid,
    pidfd: OwnedFd,
    is_waiting: AtomicBool,
    is_overtaken: AtomicBool,
}

impl Client {
    pub(crate) fn new(pid: Pid) -> Option<Self> {
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        Some(Self { pid, pidfd, is_waiting: false.into(), is_overtaken: false.into() })
    }

    /// Whether it has been told to wait for a speculation, and has had no final answer yet.
    pub(crate) fn is_waiting(&self) -> bool {
        self.is_waiting.load(Ordering::SeqCst)
    }

    pub(crate) fn set_waiting(&self, is_waiting: bool) {
        self.is_waiting.store(is_waiting, Ordering::SeqCst);
    }

    /// Whether the agent has gone on to another command, and left this one in the background.
    pub(crate) fn is_overtaken(&self) -> bool {
        self.is_overtaken.load(Ordering::SeqCst)
    }

    pub(crate) fn overtake(&self) {
        self.is_overtaken.store(true, Ordering::SeqCst);
    }

    /// Returns this process and its ancestors.
    pub(crate) fn lineage(&self) -> Vec<Pid> {
        let parent = |pid: &Pid| {
            let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).ok()?;
            let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
            Pid::from_raw(parent.trim().parse().ok()?)
        };
        std::iter::successors(Some(self.pid), parent).collect()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ends_within(Some(&Timespec::default()))
    }

    pub(crate) fn wait(&self) {
        self.ends_within(None);
    }

    fn ends_within(&self, time: Option<&Timespec>) -> bool {
        retry_on_intr(|| poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], time)) != Ok(0)
    }
}

/// Describes what a process may see and do. A speculation is confined as the service is, so only a
/// client with the same confinement can be served. That keeps an agent's own sandbox in force, and
/// a later mount is not overlooked.
pub(crate) fn confinement(pid: Pid) -> Option<Vec<String>> {
    const STATUS: [&str; 7] =
        ["Uid", "Gid", "Groups", "CapEff", "NoNewPrivs", "Seccomp", "Cpus_allowed:"];
    let file = |name: &str| format!("/proc/{}/{name}", pid.as_raw_pid());
    let status = fs::read_to_string(file("status")).ok()?;
    let status = status.lines().filter(|line| STATUS.iter().any(|name| line.starts_with(name)));
    let links = ["root", "ns/ipc", "ns/mnt", "ns/net", "ns/pid", "ns/user", "ns/uts"]
        .map(|name| format!("{:?}", fs::read_link(file(name)).ok()));
    let tables = ["mountinfo", "attr/current"]
        .map(|name| fs::read_to_string(file(name)).unwrap_or_default());
    Some(status.map(String::from).chain(links).chain(tables).collect())
}
