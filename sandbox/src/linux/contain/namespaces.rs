//! Moves the supervisor and its threads out of the host's namespaces.

use std::fs;
use std::io;
use std::os::fd::AsRawFd;

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::linux::files::Context;

/// The owners of files that the supervisor's user namespace maps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owners {
    /// The supervisor is the host's root.
    All,
    /// It is the root of a rootless container, and sees what all programs there see.
    OfContainer,
    /// It has made a user namespace, in which all other owners look like nobody.
    OwnOnly,
}

/// Enters private mount and IPC namespaces.
pub(super) fn enter() -> io::Result<Owners> {
    let private = UnshareFlags::NEWNS | UnshareFlags::NEWIPC;
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    let is_root = unshare(private).is_ok();
    if !is_root {
        unshare(private | UnshareFlags::NEWUSER).context("cannot make a user namespace")?;
        // Commands keep their own ids. The kernel allows a gid map only once setgroups is denied.
        fs::write("/proc/self/setgroups", "deny")
            .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
            .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
            .context("cannot map ids in a user namespace")?;
    }
    // Without this, our mounts would show up on the host.
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("cannot make mounts private")?;
    // The root of a rootless container has every capability, but only some owners are mapped for
    // it, and it may not set the `trusted.` attributes that overlayfs would otherwise use.
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let is_whole = map.is_empty() || map.split_whitespace().eq(["0", "0", "4294967295"]);
    Ok(match (is_root, is_whole) {
        (true, true) => Owners::All,
        (true, false) => Owners::OfContainer,
        (false, _) => Owners::OwnOnly,
    })
}

/// Gives the calling thread and its later children a network that has only a loopback interface.
pub(crate) fn leave_network() -> io::Result<()> {
    unshare(UnshareFlags::NEWNET).context("cannot make a network namespace")?;
    raise_loopback().context("cannot raise the loopback interface")
}

/// Marks the calling thread's later children, and all their descendants, with a UTS namespace. A
/// process that becomes a daemon changes its session and its parent, but keeps this namespace.
pub(super) fn new_uts() -> io::Result<()> {
    unshare(UnshareFlags::NEWUTS).context("cannot make a UTS namespace")
}

/// Gives the calling thread alone a copy of the mounts, which ends with the thread.
pub(crate) fn fork_mounts() -> io::Result<()> {
    unshare(UnshareFlags::NEWNS).context("cannot make a mount namespace")
}

/// Makes the calling thread's next child the init of a new pid namespace.
pub(super) fn new_pids() -> io::Result<()> {
    unshare(UnshareFlags::NEWPID).context("cannot make a pid namespace")
}

fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: only unsharing the descriptor table is unsound, and no caller passes `FILES`.
    unsafe { unshare_unsafe(flags) }
}

fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`, and the kernel reads no more than that one struct.
    let status = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
