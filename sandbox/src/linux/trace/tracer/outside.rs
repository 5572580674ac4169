//! Handles requests that involve something outside the speculation's own files and processes.

use std::io;

use super::Tracer;
use crate::linux::clock::{self, Stamp};
use crate::linux::trace::listener::Trap;
use crate::linux::trace::paths::Resolved;
use crate::linux::trace::syscalls::Name;
use crate::miss::miss_if;
use crate::{Miss, Reason};

/// A command that sleeps this long in all is taken to be waiting for something.
const WAITING: Stamp = clock::SECOND / 2;

impl Tracer<'_> {
    /// Connecting to a socket path that does not exist counts only as a failed lookup. glibc tries
    /// the socket of nscd all the time.
    pub(super) fn connect(&mut self, trap: &Trap, address: u64, length: u64) -> Result<(), Miss> {
        let (family, rest) = read_address(trap, address, length)?;
        let path = rest.split(|&byte| byte == 0).next().unwrap_or_default();
        if family == libc::AF_UNIX && !path.is_empty() {
            match self.resolve(trap, Name::WORKING_DIRECTORY, path)? {
                Resolved::Path(id) if self.paths.kind_now(id)?.is_some() => {
                    return Err(Miss::at(Reason::Network, self.path(id)));
                }
                _ => return Ok(()),
            }
        }
        Err(Miss::new(Reason::Network, format!("connect, address family {family}")))
    }

    /// Records a lock, because a lock on an overlay's file does not conflict with a lock on the
    /// real file.
    pub(super) fn lock(&mut self, trap: &Trap, name: Name) -> Result<(), Miss> {
        if let Some(id) = self.find(trap, name)?
            && let Some(stat) = self.paths[id].dependency.found.stat
        {
            self.trace.locks.push((self.path(id).to_owned(), stat.inode));
        }
        Ok(())
    }

    /// Rejects a command that sleeps for long. Serving its result at once would take away the time
    /// that the sleep was meant to give another program.
    pub(super) fn sleep(
        &mut self,
        trap: &Trap,
        time: u64,
        clock: Option<libc::c_int>,
    ) -> Result<(), Miss> {
        let word = |address| trap.read_word(address).map(|word| word.unwrap_or(0) as i64);
        let now = match clock {
            None => 0,
            Some(libc::CLOCK_REALTIME) => clock::now(),
            Some(_) => clock::monotonic_now(),
        };
        self.slept += (clock::stamp(word(time)?, word(time + 8)?) - now).max(0);
        let evidence = format_args!("sleeps {} ms", self.slept / 1_000_000);
        miss_if(self.slept >= WAITING, Reason::Waits, evidence)
    }
}

/// Binding to "any port" has no effect until `listen`. Libraries do it to see if IPv6 works.
pub(super) fn bind(trap: &Trap, address: u64, length: u64) -> Result<(), Miss> {
    match read_address(trap, address, length)? {
        (libc::AF_INET | libc::AF_INET6, rest) if rest.starts_with(&[0, 0]) => Ok(()),
        (family, _) => Err(Miss::new(Reason::Network, format!("bind, address family {family}"))),
    }
}

/// A `msghdr` starts with the destination. Without one, the socket can only be half of a pair.
pub(super) fn send_message(trap: &Trap, header: u64) -> Result<(), Miss> {
    match trap.read_word(header)? {
        Some(0) | None => Ok(()),
        Some(_) => Err(Miss::new(Reason::Network, "sendmsg")),
    }
}

/// Returns the address family, and the bytes after it.
fn read_address(trap: &Trap, address: u64, length: u64) -> io::Result<(libc::c_int, Vec<u8>)> {
    let mut bytes = vec![0; (length as u32).clamp(2, 128) as usize];
    trap.read(address, &mut bytes)?;
    Ok((u16::from_ne_bytes([bytes[0], bytes[1]]).into(), bytes.split_off(2)))
}
