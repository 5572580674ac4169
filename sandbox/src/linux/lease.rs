//! Asks the kernel whether another program has a file open, by trying to take a lease on it.

use std::os::fd::AsRawFd;
use std::path::Path;

use crate::linux::storage;

#[derive(Clone, Copy)]
pub(crate) enum Lease {
    /// This is granted only while nobody has the file open or mapped for writing.
    Read,
    /// This is granted only while nobody else has the file open at all.
    Write,
}

/// Whether another program has a file open in a way that rules the lease out.
pub(crate) fn is_open(path: &Path, lease: Lease) -> bool {
    let Ok(file) = storage::open(path) else { return false };
    let kind = match lease {
        Lease::Read => libc::F_RDLCK,
        Lease::Write => libc::F_WRLCK,
    };
    // SAFETY: ignoring a signal installs no handler, and this `fcntl` takes a number. The lease
    // lasts until `file` is closed. If another program opens the file meanwhile, the kernel sends
    // SIGIO, which would kill the supervisor unless it is ignored.
    let status = unsafe {
        libc::signal(libc::SIGIO, libc::SIG_IGN);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, kind)
    };
    status != 0 && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
}
