//! Builds the seccomp filter. It allows the calls that touch no file and nothing outside the
//! process tree. It traps all others, so that an unknown system call cannot go unnoticed.

use std::mem::offset_of;

use libc::*;
use rustix::io::Errno;

use crate::linux::contain::Layout;

#[cfg(target_arch = "x86_64")]
pub(super) const NATIVE_ABI: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub(super) const NATIVE_ABI: u32 = 0xc000_00b7;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) const NATIVE_ABI: u32 = 0;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[rustfmt::skip]
const HARMLESS: &[c_long] = &[
    // These calls use descriptors that are open already.
    SYS_read, SYS_write, SYS_close, SYS_lseek, SYS_pread64, SYS_pwrite64, SYS_readv, SYS_writev,
    SYS_preadv, SYS_pwritev, SYS_preadv2, SYS_pwritev2, SYS_getdents64, SYS_dup, SYS_dup3,
    SYS_close_range, SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_sync, SYS_syncfs,
    SYS_sync_file_range, SYS_readahead, SYS_copy_file_range, SYS_splice, SYS_tee, SYS_vmsplice,
    SYS_fchdir, SYS_getcwd, SYS_umask,
    // These calls manage memory.
    SYS_mmap, SYS_mprotect, SYS_munmap, SYS_brk, SYS_mremap, SYS_msync, SYS_mincore, SYS_madvise,
    SYS_mlock, SYS_mlock2, SYS_munlock, SYS_mlockall, SYS_munlockall, SYS_membarrier, SYS_mbind,
    SYS_get_mempolicy, SYS_set_mempolicy, SYS_memfd_create, SYS_pkey_alloc, SYS_pkey_free,
    SYS_pkey_mprotect, SYS_mseal,
    // These calls concern processes and signals, which the pid namespace confines.
    SYS_clone, SYS_clone3, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_kill, SYS_tkill,
    SYS_tgkill, SYS_pidfd_open, SYS_pidfd_send_signal, SYS_rt_sigaction, SYS_rt_sigprocmask,
    SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend, SYS_rt_sigtimedwait,
    SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_sigaltstack, SYS_restart_syscall, SYS_futex,
    SYS_futex_waitv, SYS_set_robust_list, SYS_get_robust_list, SYS_set_tid_address, SYS_rseq,
    SYS_prctl, SYS_personality, SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_setpgid,
    SYS_getsid, SYS_setsid, SYS_prlimit64, SYS_getrusage, SYS_getpriority, SYS_setpriority,
    SYS_ioprio_get, SYS_ioprio_set, SYS_getcpu, SYS_sched_yield, SYS_sched_getaffinity,
    SYS_sched_setaffinity, SYS_sched_getparam, SYS_sched_setparam, SYS_sched_getscheduler,
    SYS_sched_setscheduler, SYS_sched_getattr, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min,
    // These calls read or set the process's identity.
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups,
    SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid,
    SYS_setgroups, SYS_setfsuid, SYS_setfsgid, SYS_capget, SYS_capset, SYS_uname, SYS_sysinfo,
    // These calls read clocks, wait for events or draw random numbers.
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_times, SYS_getitimer, SYS_setitimer,
    SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete,
    SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime, SYS_ppoll, SYS_pselect6,
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2,
    SYS_signalfd4, SYS_pipe2, SYS_getrandom,
    // These calls use sockets, but cannot name a peer.
    SYS_socketpair, SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_listen,
    SYS_accept, SYS_accept4, SYS_shutdown, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg,
    // This call prepares to watch files, but names none.
    SYS_inotify_init1,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const HARMLESS_ON_ARCH: &[c_long] = &[
    SYS_arch_prctl, SYS_fork, SYS_vfork, SYS_pipe, SYS_dup2, SYS_poll, SYS_select, SYS_pause,
    SYS_alarm, SYS_time, SYS_getpgrp, SYS_getdents, SYS_epoll_create, SYS_epoll_wait, SYS_eventfd,
    SYS_signalfd, SYS_getrlimit, SYS_setrlimit, SYS_sendfile, SYS_fadvise64, SYS_inotify_init,
];
/// These are `sendfile`, `getrlimit`, `setrlimit` and `fadvise64`, which libc does not name on
/// every target.
#[cfg(target_arch = "aarch64")]
const HARMLESS_ON_ARCH: &[c_long] = &[71, 163, 164, 223];

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const HARMLESS: &[c_long] = &[];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const HARMLESS_ON_ARCH: &[c_long] = &[];

/// These calls are trapped only where programs outside the sandbox can wait for or lock the same
/// files.
const TRAPPED_IN_PLACE: &[c_long] = &[SYS_nanosleep, SYS_clock_nanosleep, SYS_flock, SYS_fcntl];

/// These calls are trapped only where the real command would run among the host's processes and
/// with its privileges.
#[rustfmt::skip]
const TRAPPED_ON_HOST: &[c_long] = &[
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_pidfd_open, SYS_getpgid, SYS_getsid,
    SYS_prlimit64, SYS_getpriority, SYS_setpriority, SYS_ioprio_get, SYS_ioprio_set, SYS_sched_getaffinity,
    SYS_sched_setaffinity, SYS_sched_getscheduler, SYS_sched_setscheduler,
];

pub(crate) struct Filter {
    program: Vec<sock_filter>,
    allowed: Vec<c_long>,
}

impl Filter {
    /// Whether the tracer knows this machine's system calls.
    pub(crate) const IS_SUPPORTED: bool = NATIVE_ABI != 0;

    pub(crate) fn new(layout: &Layout) -> Self {
        let unshared = if layout.in_place { &[] } else { TRAPPED_IN_PLACE };
        let mut allowed = [HARMLESS, HARMLESS_ON_ARCH, unshared].concat();
        allowed.retain(|number| !(layout.on_host && TRAPPED_ON_HOST.contains(number)));
        let load = |offset: usize| op(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
        let if_equal =
            |value, then, otherwise| op(BPF_JMP | BPF_JEQ | BPF_K, value, then, otherwise);

        let mut program =
            vec![load(offset_of!(seccomp_data, arch)), if_equal(NATIVE_ABI, 1, 0), verdict(false)];
        program.push(load(offset_of!(seccomp_data, nr)));
        // Terminal ioctls, such as every `isatty`, have 'T' as their second byte.
        program.extend([
            if_equal(SYS_ioctl as u32, 0, 5),
            load(offset_of!(seccomp_data, args) + 8),
            op(BPF_ALU | BPF_AND | BPF_K, 0xff00, 0, 0),
            if_equal(u32::from(b'T') << 8, 0, 1),
            verdict(true),
            verdict(false),
        ]);
        let past_last = allowed.iter().max().map_or(0, |last| last + 1);
        let mut runs = Vec::from_iter(
            (0..=past_last).map(|number| (number as u32, allowed.contains(&number))),
        );
        runs.dedup_by_key(|(_, is_allowed)| *is_allowed);
        program.extend(search(&runs));
        Self { program, allowed }
    }

    pub(super) fn traps(&self, number: c_long) -> bool {
        !self.allowed.contains(&number)
    }

    /// Installs the filter on the calling process. The listener gets the process's lowest free
    /// descriptor.
    pub(crate) fn install(&self) -> Result<(), Errno> {
        let program =
            sock_fprog { len: self.program.len() as u16, filter: self.program.as_ptr().cast_mut() };
        // Without SPEC_ALLOW, older kernels would slow a filtered process down with Spectre
        // mitigations.
        let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` describes a live slice, which the kernel copies and does not write to.
        match unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) } {
            0.. => Ok(()),
            _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        }
    }
}

/// Builds a binary search over runs of system-call numbers. Each run is given by its first number
/// and by whether it is allowed. Installing a filter runs it on every number, which for a plain
/// list takes half a millisecond.
fn search(runs: &[(u32, bool)]) -> Vec<sock_filter> {
    if let [(_, is_allowed)] = runs {
        return vec![verdict(*is_allowed)];
    }
    let (low, high) = runs.split_at(runs.len() / 2);
    let (low, (first_high, _)) = (search(low), high[0]);
    let past_low = low.len().try_into().expect("there are few enough runs for a short jump");
    [vec![op(BPF_JMP | BPF_JGE | BPF_K, first_high, past_low, 0)], low, search(high)].concat()
}

fn verdict(is_allowed: bool) -> sock_filter {
    op(BPF_RET | BPF_K, if is_allowed { SECCOMP_RET_ALLOW } else { SECCOMP_RET_USER_NOTIF }, 0, 0)
}

fn op(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}
