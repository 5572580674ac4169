//! Decides which parts of /proc read the same in a speculation as in a real command.

use std::path::PathBuf;

use crate::{Miss, Reason};

pub(super) enum Proc<'a> {
    /// The file holds facts about the machine or the caller, or measurements that the guarantee
    /// does not cover.
    Harmless,
    /// The path goes through a link to an open file. The fields are the supervisor's path to that
    /// link, and the rest of the path.
    Link(PathBuf, &'a [&'a [u8]]),
    /// The file is `mounts` or `mountinfo`, which would show the fork's overlays.
    MountTable(&'static str),
    /// The file is the caller's `status`, which would show the seccomp filter.
    Status,
    /// The file is `sys/net/core/somaxconn`, which servers read and each network has of its own.
    LongestBacklog,
}

#[rustfmt::skip]
const MACHINE_FILES: &[&str] = &[
    "cgroups", "cmdline", "cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "swaps", "sys",
    "uptime", "version", "version_signature", "vmstat",
];

#[rustfmt::skip]
const PROCESS_FILES: &[&str] = &[
    "auxv", "cgroup", "cmdline", "comm", "coredump_filter", "cpuset", "environ", "limits",
    "loginuid", "maps", "stat", "statm",
];

/// Classifies the path whose components after `/proc` are `parts`. `follow` applies to the last
/// component.
pub(super) fn classify<'a>(
    parts: &'a [&'a [u8]],
    tid: u32,
    follow: bool,
) -> Result<Proc<'a>, Miss> {
    let is_in = |names: &[&str], name: &[u8]| names.iter().any(|known| known.as_bytes() == name);
    let link = |name: String, rest: &'a [&'a [u8]]| match follow || !rest.is_empty() {
        true => Proc::Link(format!("/proc/{tid}/{name}").into(), rest),
        false => Proc::Harmless,
    };
    let text = String::from_utf8_lossy;
    let stays_inside = !parts.contains(&&b".."[..]);
    Ok(match parts {
        [b"mounts"] | [b"self" | b"thread-self", b"mounts"] => Proc::MountTable("mounts"),
        [b"self" | b"thread-self", b"status"] => Proc::Status,
        [b"self" | b"thread-self", b"mountinfo"] => Proc::MountTable("mountinfo"),
        [b"self" | b"thread-self", b"fd", fd, rest @ ..] if fd.iter().all(u8::is_ascii_digit) => {
            link(format!("fd/{}", text(fd)), rest)
        }
        [b"self" | b"thread-self", name @ (b"cwd" | b"exe" | b"root"), rest @ ..] => {
            link(text(name).into(), rest)
        }
        [b"self" | b"thread-self"]
        | [b"self", b"fd" | b"task"]
        | [b"self", b"task", _, b"comm"] => Proc::Harmless,
        [b"self" | b"thread-self", name] if is_in(PROCESS_FILES, name) => Proc::Harmless,
        [b"sys", b"net", b"core", b"somaxconn"] => Proc::LongestBacklog,
        // The other settings of a network would show the speculation's own interfaces.
        [name, rest @ ..]
            if is_in(MACHINE_FILES, name) && stays_inside && rest.first() != Some(&&b"net"[..]) =>
        {
            Proc::Harmless
        }
        _ => {
            let path = format!("/proc/{}", text(&parts.join(&b'/')));
            return Err(Miss::new(Reason::ProcessState, path));
        }
    })
}
