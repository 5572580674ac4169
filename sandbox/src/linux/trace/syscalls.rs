//! Decodes each trapped system call into a request, so that all variants of a call are handled
//! alike.

use libc::*;

use super::filter::NATIVE_ABI;
use super::listener::Trap;
use crate::Reason;

/// A path argument. A null or empty path names the descriptor itself.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub(super) fd: c_int,
    pub(super) address: u64,
    pub(super) follow: bool,
}

impl Name {
    /// The start for a path that the tracer has already read, such as a script's interpreter.
    pub(super) const WORKING_DIRECTORY: Self = Self { fd: AT_FDCWD, address: 0, follow: true };
}

/// A range of the caller's memory.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub(super) start: u64,
    pub(super) length: u64,
}

/// Where the caller wants a `stat` written, and in which form.
#[derive(Clone, Copy)]
pub(super) enum StatBuffer {
    Stat(u64),
    Statx { address: u64, mask: u32 },
}

#[derive(Clone, Copy)]
pub(super) enum Edit {
    ModeOrOwner,
    /// The field is the address of the attribute's name.
    Xattr(u64),
    Times(NewTimes),
    Size,
}

/// The times that a request gives a file.
#[derive(Clone, Copy)]
pub(super) enum NewTimes {
    Now,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only `legacy` uses it"))]
    Given,
    /// The address of two `timespec`s, each of which may also say "now" or "leave it".
    Timespecs(u64),
}

/// A request whose answer depends on which processes, interfaces and privileges there are.
#[derive(Clone, Copy)]
pub(super) enum HostRequest {
    Interfaces,
    Privilege,
    Process(i32),
    Signal(i32),
    /// `new` is the address of the new limits, or 0 if the call only reads them.
    Limit {
        pid: i32,
        resource: u32,
        new: u64,
    },
}

pub(super) enum Request {
    Open(Name, c_int),
    /// The second field is the address of an `open_how`.
    OpenHow(Name, u64),
    /// An empty path is an error, unless the call asks about the descriptor itself.
    Stat {
        name: Name,
        buffer: StatBuffer,
        allows_empty: bool,
    },
    StatFs(Name, u64),
    /// The second field holds the permissions that the call asks about.
    Lookup(Name, c_int),
    ReadLink(Name),
    ReadXattrs(Name),
    Execute(Name),
    Make(Name),
    Remove(Name),
    Rename {
        from: Name,
        to: Name,
        exchange: bool,
    },
    Link {
        from: Name,
        to: Name,
    },
    Modify(Name, Edit),
    Lock(Name),
    /// The first field is the address of a `timespec`, which is a deadline if a clock is given.
    Sleep(u64, Option<c_int>),
    /// The field holds the type and flags of a netlink socket for questions about interfaces.
    RoutingSocket(c_int),
    Connect(Buffer),
    Bind(Buffer),
    Send {
        socket: Name,
        message: u64,
        address: Buffer,
    },
    /// The second field is the address of a `msghdr`.
    SendMessage(Name, u64),
    Host(HostRequest),
    Harmless,
    /// The call fails with ENOSYS, so that programs fall back to calls that can be traced.
    Unavailable,
    Barred(Reason),
}

/// libc does not name this call on every target, but its number is the same on all.
const FCHMODAT2: c_long = 452;

#[allow(non_upper_case_globals, reason = "libc's names")]
pub(super) fn decode(trap: &Trap) -> Request {
    use Request::*;
    const X32_BIT: c_long = 0x4000_0000;
    if trap.abi != NATIVE_ABI || trap.number >= X32_BIT {
        return Barred(Reason::ForeignAbi);
    }
    let [a, b, c, d, e, f] = trap.args;
    let at = |fd: u64, address, follow| Name { fd: fd as c_int, address, follow };
    let path = |address, follow| Name { fd: AT_FDCWD, address, follow };
    let fd = |fd| at(fd, 0, true);
    let has = |flags: u64, flag: c_int| flags as c_int & flag != 0;
    let unless_nofollow = |flags| at(a, b, !has(flags, AT_SYMLINK_NOFOLLOW));
    let stat_at = |flags, buffer| Stat {
        name: unless_nofollow(flags),
        buffer,
        allows_empty: has(flags, AT_EMPTY_PATH),
    };
    match trap.number {
        SYS_openat => Open(at(a, b, true), c as c_int),
        SYS_openat2 => OpenHow(at(a, b, true), c),
        SYS_newfstatat => stat_at(d, StatBuffer::Stat(c)),
        SYS_fstat => Stat { name: fd(a), buffer: StatBuffer::Stat(b), allows_empty: true },
        SYS_statx => stat_at(c, StatBuffer::Statx { address: e, mask: d as u32 }),
        SYS_statfs => StatFs(path(a, true), b),
        SYS_fstatfs => StatFs(fd(a), b),
        SYS_faccessat => Lookup(at(a, b, true), c as c_int),
        SYS_faccessat2 => Lookup(unless_nofollow(d), c as c_int),
        SYS_chdir => Lookup(path(a, true), X_OK),
        SYS_readlinkat => ReadLink(at(a, b, false)),
        SYS_getxattr | SYS_listxattr => ReadXattrs(path(a, true)),
        SYS_lgetxattr | SYS_llistxattr => ReadXattrs(path(a, false)),
        SYS_fgetxattr | SYS_flistxattr => ReadXattrs(fd(a)),
        SYS_execve => Execute(path(a, true)),
        SYS_execveat => Execute(unless_nofollow(e)),
        SYS_mkdirat => Make(at(a, b, false)),
        SYS_symlinkat => Make(at(b, c, false)),
        SYS_mknodat if is_regular(c) => Make(at(a, b, false)),
        SYS_mknodat => Barred(Reason::SpecialFile),
        SYS_unlinkat => Remove(at(a, b, false)),
        SYS_renameat2 if e as u32 & RENAME_WHITEOUT != 0 => Barred(Reason::SpecialFile),
        RENAMEAT | SYS_renameat2 => {
            let exchange = trap.number == SYS_renameat2 && e as u32 & RENAME_EXCHANGE != 0;
            Rename { from: at(a, b, false), to: at(c, d, false), exchange }
        }
        SYS_linkat => Link { from: at(a, b, has(e, AT_SYMLINK_FOLLOW)), to: at(c, d, false) },
        SYS_fchmod | SYS_fchown => Modify(fd(a), Edit::ModeOrOwner),
        SYS_fchmodat => Modify(at(a, b, true), Edit::ModeOrOwner),
        FCHMODAT2 => Modify(unless_nofollow(d), Edit::ModeOrOwner),
        SYS_fchownat => Modify(unless_nofollow(e), Edit::ModeOrOwner),
        SYS_setxattr | SYS_removexattr => Modify(path(a, true), Edit::Xattr(b)),
        SYS_lsetxattr | SYS_lremovexattr => Modify(path(a, false), Edit::Xattr(b)),
        SYS_fsetxattr | SYS_fremovexattr => Modify(fd(a), Edit::Xattr(b)),
        SYS_utimensat => {
            let times = if c == 0 { NewTimes::Now } else { NewTimes::Timespecs(c) };
            Modify(unless_nofollow(d), Edit::Times(times))
        }
        SYS_truncate => Modify(path(a, true), Edit::Size),
        SYS_flock => Lock(fd(a)),
        SYS_fcntl if is_lock(b) => Lock(fd(a)),
        SYS_fcntl => Harmless,
        SYS_nanosleep => Sleep(a, None),
        SYS_clock_nanosleep => Sleep(c, has(b, TIMER_ABSTIME).then_some(a as c_int)),
        SYS_connect => Connect(Buffer { start: b, length: c }),
        SYS_bind => Bind(Buffer { start: b, length: c }),
        SYS_sendmsg => SendMessage(fd(a), b),
        SYS_sendto => Send { socket: fd(a), message: b, address: Buffer { start: e, length: f } },
        SYS_sendmmsg => Barred(Reason::Network),
        // `cp` first tries to clone between its two open files.
        SYS_ioctl if b as u32 == FICLONE as u32 => Harmless,
        // No command has the right to change an interface.
        SYS_ioctl if b as u32 >> 8 == 0x89 => Host(HostRequest::Interfaces),
        SYS_socket if is_plain_socket(a as c_int, b as c_int, c as c_int) => Harmless,
        SYS_socket if a as c_int == AF_NETLINK => match (b as c_int & 0xf, c as c_int) {
            (SOCK_RAW | SOCK_DGRAM, NETLINK_ROUTE) => RoutingSocket(b as c_int),
            _ => Barred(Reason::Network),
        },
        SYS_socket | SYS_ioprio_set | SYS_sched_setscheduler => Host(HostRequest::Privilege),
        SYS_setpriority if (c as c_int) < 0 => Host(HostRequest::Privilege),
        SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo => {
            Host(HostRequest::Signal(a as i32))
        }
        SYS_pidfd_open
        | SYS_getpgid
        | SYS_getsid
        | SYS_sched_getaffinity
        | SYS_sched_setaffinity
        | SYS_sched_getscheduler => Host(HostRequest::Process(a as i32)),
        SYS_getpriority | SYS_setpriority | SYS_ioprio_get => Host(HostRequest::Process(b as i32)),
        SYS_prlimit64 => Host(HostRequest::Limit { pid: a as i32, resource: b as u32, new: c }),
        SYS_io_uring_setup => Unavailable,
        // Programs make a watcher at their start to see whether they can.
        SYS_fanotify_init if is_plain_watcher(a as c_uint) => Harmless,
        SYS_fanotify_init => Host(HostRequest::Privilege),
        SYS_inotify_add_watch | SYS_fanotify_mark => Barred(Reason::Waits),
        SYS_ptrace | SYS_seccomp => Barred(Reason::NestedTracer),
        _ => legacy(trap).unwrap_or(Barred(Reason::UnknownSyscall)),
    }
}

#[cfg(not(target_arch = "aarch64"))]
const RENAMEAT: c_long = SYS_renameat;
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;

/// Decodes the calls that x86-64 has kept from before their `*at` forms.
#[cfg(target_arch = "x86_64")]
#[allow(non_upper_case_globals, reason = "libc's names")]
fn legacy(trap: &Trap) -> Option<Request> {
    use Request::*;
    let [a, b, c, ..] = trap.args;
    let path = |address, follow| Name { fd: AT_FDCWD, address, follow };
    let stat = |name| Stat { name, buffer: StatBuffer::Stat(b), allows_empty: false };
    let times = |address| Edit::Times(if address == 0 { NewTimes::Now } else { NewTimes::Given });
    Some(match trap.number {
        SYS_open => Open(path(a, true), b as c_int),
        SYS_creat => Open(path(a, true), O_CREAT | O_WRONLY | O_TRUNC),
        SYS_stat => stat(path(a, true)),
        SYS_lstat => stat(path(a, false)),
        SYS_access => Lookup(path(a, true), b as c_int),
        SYS_readlink => ReadLink(path(a, false)),
        SYS_mkdir => Make(path(a, false)),
        SYS_symlink => Make(path(b, false)),
        SYS_mknod if is_regular(b) => Make(path(a, false)),
        SYS_mknod => Barred(Reason::SpecialFile),
        SYS_unlink | SYS_rmdir => Remove(path(a, false)),
        SYS_rename => Rename { from: path(a, false), to: path(b, false), exchange: false },
        SYS_link => Link { from: path(a, false), to: path(b, false) },
        SYS_chmod | SYS_chown => Modify(path(a, true), Edit::ModeOrOwner),
        SYS_lchown => Modify(path(a, false), Edit::ModeOrOwner),
        SYS_utime | SYS_utimes => Modify(path(a, true), times(b)),
        SYS_futimesat => Modify(Name { fd: a as c_int, address: b, follow: true }, times(c)),
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn legacy(_: &Trap) -> Option<Request> {
    None
}

/// Whether a trapped call can also wait in the kernel, where a signal rightly interrupts it.
#[allow(non_upper_case_globals, reason = "libc's names")]
pub(super) fn may_block(number: c_long, second_argument: u64) -> bool {
    match number {
        SYS_flock | SYS_sendto | SYS_sendmsg => true,
        SYS_fcntl => is_lock(second_argument),
        _ => false,
    }
}

fn is_regular(mode: u64) -> bool {
    matches!(mode as mode_t & S_IFMT, 0 | S_IFREG)
}

fn is_lock(command: u64) -> bool {
    matches!(
        command as c_int,
        F_GETLK | F_SETLK | F_SETLKW | F_OFD_GETLK | F_OFD_SETLK | F_OFD_SETLKW
    )
}

/// Whether any user may make this kind of socket, in any network namespace.
fn is_plain_socket(family: c_int, kind: c_int, protocol: c_int) -> bool {
    matches!(family, AF_UNIX | AF_INET | AF_INET6)
        && matches!(kind & 0xf, SOCK_STREAM | SOCK_DGRAM | SOCK_SEQPACKET)
        && matches!(protocol, 0 | IPPROTO_TCP | IPPROTO_UDP)
}

/// Whether any user may make this kind of fanotify group.
fn is_plain_watcher(flags: c_uint) -> bool {
    let naming = FAN_REPORT_FID | FAN_REPORT_DIR_FID;
    let allowed = naming | FAN_REPORT_NAME | FAN_REPORT_TARGET_FID | FAN_CLOEXEC | FAN_NONBLOCK;
    flags & naming != 0 && flags & !allowed == 0
}

/// Names a system call that a speculation may not make, for the evidence of its miss.
#[allow(non_upper_case_globals)]
pub(super) fn describe(number: c_long) -> String {
    match number {
        SYS_socket => "socket".into(),
        SYS_sendmmsg => "sendmmsg".into(),
        SYS_ioctl => "ioctl".into(),
        SYS_kill | SYS_tkill | SYS_tgkill => "kill".into(),
        SYS_ptrace => "ptrace".into(),
        SYS_seccomp => "seccomp".into(),
        SYS_unshare => "unshare".into(),
        SYS_mount => "mount".into(),
        SYS_mknodat => "mknod".into(),
        SYS_prlimit64 => "setrlimit".into(),
        SYS_fanotify_init | SYS_fanotify_mark => "fanotify".into(),
        SYS_inotify_add_watch => "inotify".into(),
        SYS_shmget | SYS_semget | SYS_msgget => "System V IPC".into(),
        _ => format!("system call {number}"),
    }
}
