//! `runahead doctor`

use std::fs;

use anyhow::{Result, bail};
use runahead_environments::{Diagnosis, diagnose};

use crate::text::{say, warn};
use crate::{Status, table};

pub(crate) fn run() -> Result<Status> {
    let diagnosis = diagnose();
    let (containment, speculation) = match &diagnosis {
        Diagnosis::Sound => ("ok".into(), "ok".into()),
        Diagnosis::SerialOnly(cause) => {
            ("ok".into(), format!("no, so commands run serially: {cause}\n{}", remedy()))
        }
        Diagnosis::Uncontained(cause) => {
            (format!("no, so --env shell cannot run: {cause}\n{}", remedy()), "no".into())
        }
    };
    let release = setting("kernel/osrelease").unwrap_or_default();
    let version: Vec<u32> =
        release.split(['.', '-']).map_while(|part| part.parse().ok()).take(2).collect();
    let tracing = match version[..] >= [6, 6][..] {
        true => "ok",
        false => "no: before Linux 6.6, traced commands take two or three times as long",
    };
    let priority = match setting("kernel/sched_autogroup_enabled").as_deref() {
        Some("1") => "ok, unless a cgroup controls this process's CPU time",
        _ => {
            "no: guesses compete with real commands for CPU time\nSet kernel.sched_autogroup_enabled=1, or keep --tool-slots below the number of cores."
        }
    };
    say(table::plain([
        ["machine".into(), format!("Linux {release}, {}", std::env::consts::ARCH)],
        ["containment".into(), containment],
        ["speculation".into(), speculation],
        ["fast tracing".into(), tracing.into()],
        ["low priority".into(), priority.into()],
    ]));
    say("--env recorded and --env worker need none of these.");
    Ok(if matches!(diagnosis, Diagnosis::Sound) { Status::Done } else { Status::Flawed })
}

/// Warns if commands can only run serially, and fails if they cannot be contained.
pub(crate) fn can_speculate() -> Result<bool> {
    match diagnose() {
        Diagnosis::Sound => return Ok(true),
        Diagnosis::SerialOnly(cause) => warn(format_args!(
            "warning: speculation cannot work here, so commands run serially: {cause}\n{}",
            remedy()
        )),
        Diagnosis::Uncontained(cause) => bail!(
            "commands cannot be contained here: {cause}\n{}\n--env recorded needs no containment.",
            remedy()
        ),
    }
    Ok(false)
}

/// The likeliest way to get a working sandbox here.
pub(crate) fn remedy() -> &'static str {
    let is = |name, value| setting(name).as_deref() == Some(value);
    if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces. Run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
    } else if is("user/max_user_namespaces", "0") || is("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are off. Set user.max_user_namespaces above 0 and kernel.unprivileged_userns_clone to 1."
    } else if is("kernel/yama/ptrace_scope", "3") {
        "ptrace is off. Boot with kernel.yama.ptrace_scope below 3."
    } else {
        "It takes Linux 5.14 or later with overlayfs, bash, a writable TMPDIR, and root or user namespaces.\n\
         In Docker, pass --security-opt with seccomp=unconfined, apparmor=unconfined and systempaths=unconfined."
    }
}

fn setting(name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().into())
}
