//! Receives trapped calls from the kernel, answers them, and accesses the caller's memory.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use libc::{c_int, c_long, iovec, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};

/// These ioctl numbers are `_IOWR('!', 0, …)` and its neighbours in linux/seccomp.h.
const RECEIVE: u32 = 0xc050_2100;
const SEND: u32 = 0xc018_2101;
const ADD_FD: u32 = 0x4018_2103;
const SET_FLAGS: u32 = 0x4008_2104;
const SYNC_WAKE_UP: usize = 1;

const PAGE: u64 = 4096;

pub(crate) struct Listener(OwnedFd);

/// A system call that waits for our answer.
pub(crate) struct Trap {
    id: u64,
    pub(super) tid: u32,
    pub(super) abi: u32,
    pub(super) number: c_long,
    pub(super) args: [u64; 6],
    /// The tracer could not find out which path the call names. That is expected only of a caller
    /// that has died, so the speculation is rejected if the call was still waiting.
    pub(crate) is_unresolved: Cell<bool>,
}

pub(crate) enum Answer {
    /// The kernel carries the call out.
    Continue,
    /// The tracer has carried the call out.
    Done,
    Fail(c_int),
    /// The call returns a descriptor of this file.
    Open {
        file: File,
        close_on_exec: bool,
    },
}

impl Listener {
    pub(crate) fn new(fd: OwnedFd) -> Self {
        // Since Linux 6.6, this hands the CPU straight from the caller to us and back, which makes
        // tracing several times cheaper. Older kernels refuse it and are merely slower.
        // SAFETY: this ioctl takes its flags by value.
        unsafe { libc::ioctl(fd.as_raw_fd(), SET_FLAGS as _, SYNC_WAKE_UP) };
        Self(fd)
    }

    /// Returns the next trapped call, or `None` if a signal withdrew it.
    pub(crate) fn receive(&self) -> io::Result<Option<Trap>> {
        // SAFETY: the struct holds only integers, and the kernel wants it zeroed.
        let mut notice: seccomp_notif = unsafe { std::mem::zeroed() };
        let received = self.ioctl(RECEIVE, &mut notice)?;
        let seccomp_notif { id, pid: tid, data, .. } = notice;
        Ok(received.then(|| Trap {
            id,
            tid,
            abi: data.arch,
            number: data.nr.into(),
            args: data.args,
            is_unresolved: Cell::new(false),
        }))
    }

    /// Returns false if the call no longer waits.
    pub(crate) fn answer(&self, trap: &Trap, answer: Answer) -> io::Result<bool> {
        let respond = |error, flags| {
            self.ioctl(SEND, &mut seccomp_notif_resp { id: trap.id, val: 0, error, flags })
        };
        match answer {
            Answer::Continue => respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Done => respond(0, 0),
            Answer::Fail(errno) => respond(-errno, 0),
            Answer::Open { file, close_on_exec } => {
                let mut request = seccomp_notif_addfd {
                    id: trap.id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                    srcfd: file.as_raw_fd() as u32,
                    newfd: 0,
                    newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
                };
                self.ioctl(ADD_FD, &mut request)
            }
        }
    }

    /// Returns false if the call in question no longer waits.
    fn ioctl<T>(&self, request: u32, argument: &mut T) -> io::Result<bool> {
        assert_eq!(size_of::<T>(), (request as usize >> 16) & 0x3fff);
        // SAFETY: the kernel touches as many bytes as the request's number says, checked above, and
        // every `T` passed here holds only integers.
        if unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, argument as *mut T) } >= 0 {
            return Ok(true);
        }
        false_on(&[libc::ENOENT, libc::ESRCH])
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Trap {
    /// Fills `into` from the caller's memory. Returns false where the call itself would get EFAULT,
    /// or the caller is dead.
    pub(super) fn read(&self, address: u64, into: &mut [u8]) -> io::Result<bool> {
        let local = iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let remote = iovec { iov_base: address as _, iov_len: into.len() };
        // SAFETY: `local` covers exactly `into`; the kernel checks the remote address.
        let count = unsafe { libc::process_vm_readv(self.tid as _, &local, 1, &remote, 1, 0) };
        transferred(count, into.len())
    }

    pub(super) fn write<T>(&self, address: u64, value: &T) -> io::Result<bool> {
        let local =
            iovec { iov_base: (value as *const T).cast_mut().cast(), iov_len: size_of::<T>() };
        let remote = iovec { iov_base: address as _, iov_len: size_of::<T>() };
        // SAFETY: `local` covers exactly `value`, and is only read.
        let count = unsafe { libc::process_vm_writev(self.tid as _, &local, 1, &remote, 1, 0) };
        transferred(count, size_of::<T>())
    }

    pub(super) fn read_word(&self, address: u64) -> io::Result<Option<u64>> {
        let mut bytes = [0; 8];
        Ok(self.read(address, &mut bytes)?.then(|| u64::from_ne_bytes(bytes)))
    }

    /// Reads a C string from the caller. Returns `None` if it is unreadable, or longer than a path
    /// may be.
    pub(super) fn read_string(&self, mut address: u64) -> io::Result<Option<Vec<u8>>> {
        let (mut string, mut chunk) = (Vec::new(), [0; 256]);
        while string.len() < libc::PATH_MAX as usize {
            // The string may end just before a page that is not mapped.
            let chunk = &mut chunk[..(PAGE - address % PAGE).min(256) as usize];
            if !self.read(address, chunk)? {
                self.is_unresolved.set(true);
                break;
            }
            let end = memchr::memchr(0, chunk);
            string.extend(&chunk[..end.unwrap_or(chunk.len())]);
            if end.is_some() {
                return Ok(Some(string));
            }
            address += chunk.len() as u64;
        }
        Ok(None)
    }
}

fn transferred(count: isize, wanted: usize) -> io::Result<bool> {
    if count >= 0 { Ok(count as usize == wanted) } else { false_on(&[libc::EFAULT, libc::ESRCH]) }
}

/// Returns the last system call's error, or false if that error is among the `expected` ones.
fn false_on(expected: &[c_int]) -> io::Result<bool> {
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(errno) if expected.contains(&errno) => Ok(false),
        _ => Err(error),
    }
}
