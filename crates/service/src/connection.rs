//! Follows one command of one client, from its request until the client's process ends.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use runahead_sandbox::{Caller, Output};
use runahead_trajectory::Call;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde_json::json;

use crate::protocol::{Channel, Reply, Request, Take};

pub(crate) struct Connection {
    pub(crate) call: Call,
    pub(crate) caller: Option<Caller>,
    pub(crate) client: Arc<Client>,
    pub(crate) since: Instant,
    /// The channel is closed once the client has had its final answer.
    channel: Option<Channel>,
}

impl Connection {
    pub(crate) fn new(
        request: Request,
        client: Arc<Client>,
        channel: Channel,
        workspace: &Path,
    ) -> Self {
        let Request { command, caller, .. } = request;
        let directory = caller.as_ref().map(|caller| &caller.directory);
        let call = match directory.filter(|&directory| directory != workspace) {
            Some(workdir) => Call::new("bash", json!({ "command": command, "workdir": workdir })),
            None => Call::bash(&command),
        };
        Self { call, caller, client, since: Instant::now(), channel: Some(channel) }
    }

    /// Returns whether the client still waits for a result.
    pub(crate) fn is_open(&self) -> bool {
        self.channel.is_some() && !self.client.has_ended()
    }

    /// Sends a reply. Any reply but `Wait` is final, and a client that is gone needs none.
    pub(crate) fn answer(&mut self, reply: Reply) {
        let is_sent = self.channel.as_mut().is_some_and(|channel| channel.send(&reply).is_ok());
        self.channel.take_if(|_| !(is_sent && matches!(reply, Reply::Wait)));
    }

    /// Offers a result, and returns whether the client has promised not to run the command itself.
    pub(crate) fn offer(&mut self, output: Output) -> bool {
        let Some(channel) = &mut self.channel else { return false };
        let is_taken =
            channel.send(&Reply::Offer(output)).and_then(|()| channel.receive::<Take>()).is_ok();
        if !is_taken {
            self.answer(Reply::Run);
        }
        is_taken
    }
}

/// A client's process, which may have become the shell.
pub(crate) struct Client {
    pub(crate) pid: Pid,
    pidfd: OwnedFd,
}

impl Client {
    pub(crate) fn new(pid: Pid) -> Option<Self> {
        Some(Self { pid, pidfd: pidfd_open(pid, PidfdFlags::empty()).ok()? })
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
