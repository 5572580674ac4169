//! Lets a command talk to itself over loopback and list the network's interfaces, and rejects all
//! other use of the network.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;
use rustix::net::SocketFlags;

use super::{Tracer, link_to};
use crate::linux::network::{self, NetworkUse};
use crate::linux::trace::listener::{Answer, Trap};
use crate::linux::trace::paths::Resolved;
use crate::linux::trace::syscalls::{Buffer, Name};
use crate::miss::miss_if;
use crate::{Miss, Reason};

/// Whether a lower port can be bound depends on privileges, and on a setting of each network.
const FIRST_PLAIN_PORT: u16 = 1024;

#[derive(Default)]
pub(super) struct Sockets {
    used: NetworkUse,
    /// The command may have left sockets behind, which would show in its network for a minute.
    has_used_loopback: bool,
    /// For each routing socket, by its inode, whether a request on it has been seen.
    routing: FxHashMap<u64, bool>,
}

enum Address {
    /// Connecting to this undoes an earlier connection.
    Unspecified,
    Path(Vec<u8>),
    Loopback {
        port: u16,
    },
    /// The kernel's netlink address, without any subscription to events.
    Kernel,
}

impl Sockets {
    /// Returns what the command assumed of the real network.
    pub(super) fn finish(&mut self) -> Result<NetworkUse, Miss> {
        if let Some(port) = self.used.bound.difference(&self.used.contacted).next() {
            let evidence = format!("it keeps port {port} for another program to connect to");
            return Err(Miss::new(Reason::Network, evidence));
        }
        // `write` is not traced, and could have sent any request.
        miss_if(self.routing.values().any(|is_seen| !is_seen), Reason::Network, "netlink")?;
        Ok(std::mem::take(&mut self.used))
    }
}

impl Tracer<'_> {
    pub(crate) fn has_used_loopback(&self) -> bool {
        self.sockets.has_used_loopback
    }

    /// Answers with a socket in the real network. The command has no right to change anything
    /// through it.
    pub(super) fn open_routing_socket(&mut self, kind: libc::c_int) -> Result<Answer, Miss> {
        let networks = &self.speculation.shared.networks;
        if self.sockets.used.interface_changes.is_none() {
            let changes = networks.in_real_network(network::watch_interfaces)?;
            self.sockets.used.interface_changes = Some(changes);
        }
        let flags = SocketFlags::from_bits_retain((kind & libc::SOCK_NONBLOCK) as _);
        let file = File::from(networks.in_real_network(move || network::routing_socket(flags))?);
        self.sockets.routing.insert(file.metadata()?.ino(), false);
        Ok(Answer::Open { file, close_on_exec: kind & libc::SOCK_CLOEXEC != 0 })
    }

    /// The file shows the network of whoever opens it.
    pub(super) fn open_longest_backlog(&self) -> io::Result<File> {
        self.speculation
            .shared
            .networks
            .in_real_network(|| File::open("/proc/sys/net/core/somaxconn"))
    }

    /// Connecting to a socket path that does not exist counts only as a failed lookup. glibc tries
    /// the socket of nscd all the time.
    pub(super) fn connect(&mut self, trap: &Trap, address: Buffer) -> Result<(), Miss> {
        match read_address(trap, address)? {
            Address::Path(path) => match self.resolve(trap, Name::WORKING_DIRECTORY, &path)? {
                Resolved::Path(id) if self.paths.kind_now(id)?.is_some() => {
                    Err(Miss::at(Reason::Network, self.path(id)))
                }
                _ => Ok(()),
            },
            // It cannot be the command's own, and Docker redirects its name server's.
            Address::Loopback { port: port @ 1..FIRST_PLAIN_PORT } => {
                Err(Miss::new(Reason::Network, format!("port {port}")))
            }
            Address::Loopback { port } => {
                self.sockets.has_used_loopback = true;
                let is_new = port != 0 && self.sockets.used.contacted.insert(port);
                if is_new { self.sockets.used.check() } else { Ok(()) }
            }
            Address::Unspecified | Address::Kernel => Ok(()),
        }
    }

    pub(super) fn bind(&mut self, trap: &Trap, address: Buffer) -> Result<(), Miss> {
        match read_address(trap, address)? {
            Address::Loopback { port: 0 } | Address::Kernel => Ok(()),
            Address::Loopback { port: port @ FIRST_PLAIN_PORT.. } => {
                self.sockets.used.bound.insert(port);
                self.sockets.used.check()
            }
            _ => Err(Miss::new(Reason::Network, "bind to a path or a privileged port")),
        }
    }

    /// A send without an `address` goes to the peer that the socket is connected to.
    pub(super) fn send(
        &mut self,
        trap: &Trap,
        socket: Name,
        message: u64,
        address: Buffer,
    ) -> Result<(), Miss> {
        if !self.sockets.routing.is_empty()
            && let Ok(status) = link_to(trap, socket).metadata()
            && let Some(is_seen) = self.sockets.routing.get_mut(&status.ino())
        {
            // A netlink message starts with four bytes for its length, and two for its type.
            let mut kind = [0; 2];
            trap.read(message + 4, &mut kind)?;
            *is_seen = [libc::RTM_GETLINK, libc::RTM_GETADDR].contains(&u16::from_ne_bytes(kind));
            return miss_if(!*is_seen, Reason::Network, "netlink");
        }
        if address.start == 0 { Ok(()) } else { self.connect(trap, address) }
    }

    pub(super) fn send_message(
        &mut self,
        trap: &Trap,
        socket: Name,
        header: u64,
    ) -> Result<(), Miss> {
        // A `msghdr` starts with the address, its length, and the list of the message's pieces.
        let word = |address| trap.read_word(address).map(Option::unwrap_or_default);
        let address = Buffer { start: word(header)?, length: word(header + 8)? };
        let message = if self.sockets.routing.is_empty() { 0 } else { word(word(header + 16)?)? };
        self.send(trap, socket, message, address)
    }
}

/// Fails for an address that leads out of the speculation.
fn read_address(trap: &Trap, address: Buffer) -> Result<Address, Miss> {
    let mut bytes = [0; 128];
    let is_read = trap.read(address.start, &mut bytes[..(address.length as u32).min(128) as _])?;
    let family = libc::c_int::from(u16::from_ne_bytes([bytes[0], bytes[1]]));
    let port = u16::from_be_bytes([bytes[2], bytes[3]]);
    let host: IpAddr = match family {
        libc::AF_UNSPEC if is_read => return Ok(Address::Unspecified),
        libc::AF_UNIX if bytes[2] != 0 => {
            let path = bytes[2..].split(|&byte| byte == 0).next().unwrap_or_default();
            return Ok(Address::Path(path.into()));
        }
        libc::AF_NETLINK if bytes[4..12] == [0; 8] => return Ok(Address::Kernel),
        libc::AF_INET => Ipv4Addr::from(*bytes[4..].first_chunk::<4>().expect("it fits")).into(),
        libc::AF_INET6 => Ipv6Addr::from(*bytes[8..].first_chunk::<16>().expect("it fits")).into(),
        _ => return Err(Miss::new(Reason::Network, format!("address family {family}"))),
    };
    let host = host.to_canonical();
    let is_local = host.is_loopback() || host.is_unspecified();
    miss_if(!is_local || (host.is_ipv6() && !network::is_ipv6_alike()), Reason::Network, host)?;
    Ok(Address::Loopback { port })
}
