//! Gives each speculation a loopback network of its own, and checks that the real network would
//! have answered it in the same way.
//!
//! The real network is the one that real commands use. The supervisor's first thread stays in it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Mutex, mpsc};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with};
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};

use crate::linux::contain::leave_network;
use crate::linux::files::Context;
use crate::miss::miss_if;
use crate::{Miss, Reason};

/// The state of a listening socket in /proc/net/tcp.
const LISTENING: &str = "0A";

pub(crate) struct Networks {
    /// Namespaces in which no command has used a port. Making and destroying one is slow.
    unused: Mutex<Vec<File>>,
    /// A thread in the real network runs these jobs.
    jobs: mpsc::Sender<Box<dyn FnOnce() + Send>>,
}

impl Networks {
    pub(crate) fn start() -> Self {
        let (jobs, receiver) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        thread::spawn(move || receiver.into_iter().for_each(|job| job()));
        Self { unused: Mutex::default(), jobs }
    }

    /// Moves the calling thread into a network that nothing else uses, and returns its namespace.
    pub(crate) fn enter_private(&self) -> io::Result<File> {
        if let Some(namespace) = self.unused.lock().expect("no holder panics").pop() {
            move_into_thread_name_spaces(namespace.as_fd(), ThreadNameSpaceType::NETWORK)
                .context("cannot join a network namespace")?;
            return Ok(namespace);
        }
        leave_network()?;
        if !has_ipv6_loopback("self") {
            // If this fails, a command that uses ::1 is rejected.
            let _ = fs::write("/proc/sys/net/ipv6/conf/lo/disable_ipv6", "1");
        }
        File::open("/proc/thread-self/ns/net")
    }

    /// Keeps a namespace for a later speculation. No process may be left in it.
    pub(crate) fn recycle(&self, namespace: File) {
        self.unused.lock().expect("no holder panics").push(namespace);
    }

    pub(crate) fn in_real_network<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (sender, result) = mpsc::channel();
        let _ = self.jobs.send(Box::new(move || drop(sender.send(job()))));
        result.recv().expect("no job panics")
    }
}

/// What a speculation assumed of the real network.
#[derive(Default)]
pub(crate) struct NetworkUse {
    /// The ports that it bound by number. No real socket may have one.
    pub(crate) bound: BTreeSet<u16>,
    /// The loopback ports that it connected or sent to. No real program may listen on one.
    pub(crate) contacted: BTreeSet<u16>,
    /// If the command listed the interfaces, this socket becomes readable when they change.
    pub(crate) interface_changes: Option<OwnedFd>,
}

impl NetworkUse {
    pub(crate) fn check(&self) -> Result<(), Miss> {
        if let Some(changes) = &self.interface_changes {
            let ready =
                poll(&mut [PollFd::new(changes, PollFlags::IN)], Some(&Timespec::default()));
            miss_if(ready? > 0, Reason::ChangedDuringRun, "the network interfaces")?;
        }
        if self.bound.is_empty() && self.contacted.is_empty() {
            return Ok(());
        }
        for protocol in ["tcp", "tcp6", "udp", "udp6"] {
            let table = match fs::read_to_string(format!("/proc/self/net/{protocol}")) {
                // The kernel may lack IPv6.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                table => table?,
            };
            for (port, state) in table.lines().filter_map(local_port_and_state) {
                let is_listening = state == LISTENING || protocol.starts_with("udp");
                let is_taken =
                    self.bound.contains(&port) || (is_listening && self.contacted.contains(&port));
                miss_if(
                    is_taken,
                    Reason::Network,
                    format_args!("another program has port {port}"),
                )?;
            }
        }
        Ok(())
    }
}

fn local_port_and_state(line: &str) -> Option<(u16, &str)> {
    let mut fields = line.split_whitespace();
    let (_, port) = fields.nth(1)?.split_once(':')?;
    Some((u16::from_str_radix(port, 16).ok()?, fields.nth(1)?))
}

/// Opens a netlink socket of the kind through which programs list the interfaces.
pub(crate) fn routing_socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    Ok(socket_with(AddressFamily::NETLINK, SocketType::RAW, flags | SocketFlags::CLOEXEC, None)?)
}

/// Returns a socket that becomes readable when an interface or one of its addresses changes.
pub(crate) fn watch_interfaces() -> io::Result<OwnedFd> {
    let groups = libc::RTMGRP_LINK | libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR;
    let socket = routing_socket(SocketFlags::empty())?;
    bind(&socket, &SocketAddrNetlink::new(0, groups as u32))?;
    Ok(socket)
}

/// Whether the calling thread's network and the real one agree on whether ::1 exists.
pub(crate) fn is_ipv6_alike() -> bool {
    has_ipv6_loopback("self") == has_ipv6_loopback("thread-self")
}

fn has_ipv6_loopback(process: &str) -> bool {
    let addresses = fs::read_to_string(format!("/proc/{process}/net/if_inet6")).unwrap_or_default();
    addresses.lines().any(|line| line.starts_with(&format!("{:032x}", 1)))
}
