//! Finds out whether this machine can contain and speculate commands, by trying both.

use std::error::Error;
use std::sync::mpsc;

use runahead_runtime::Failure;
use runahead_sandbox::{Config, Event, Sandbox, Workspace};
use runahead_trajectory::Warn;

/// What this machine can do. A variant that reports a lack holds its cause.
#[derive(Debug)]
pub enum Diagnosis {
    /// Commands can be contained, traced and committed.
    Sound,
    /// Commands can be contained, so they run, but only serially.
    SerialOnly(String),
    /// No recorded command may run here.
    Uncontained(String),
}

pub fn diagnose() -> Diagnosis {
    let (sender, events) = mpsc::channel();
    let report = move |event| drop(sender.send(event));
    let sandbox = match Sandbox::start(Config::new(Workspace::Empty), report) {
        Ok(sandbox) => sandbox,
        Err(error) => return Diagnosis::Uncontained(error.to_string()),
    };
    let output_of = |started: Result<(), runahead_sandbox::Error>| -> Result<_, Box<dyn Error>> {
        match started.map(|()| events.recv())?? {
            Event::Ran(output) => Ok(output.text),
            Event::Speculated(_, outcome) => Ok(outcome.map_err(|miss| miss.evidence)?.output.text),
            Event::Failed(cause) => Err(cause.into()),
        }
    };
    if let Err(cause) = output_of(sandbox.run("true", false)) {
        return Diagnosis::Uncontained(cause.to_string());
    }
    let speculate = || {
        output_of(sandbox.speculate(1, "echo committed >probe", &[]))?;
        let verified = sandbox.verify(1)?.map_err(|miss| miss.evidence)?;
        sandbox.commit(verified, false)?.map_err(|miss| miss.evidence)?;
        output_of(sandbox.run("echo $(<probe)", false))
    };
    match speculate() {
        Ok(text) if text == "committed\n" => Diagnosis::Sound,
        Ok(text) => Diagnosis::SerialOnly(format!("a committed file reads {text:?}")),
        Err(cause) => Diagnosis::SerialOnly(cause.to_string()),
    }
}

/// Warns if commands can only run serially, and fails if they cannot be contained.
pub fn can_speculate(warn: Warn<'_>) -> Result<bool, Failure> {
    let remedy = remedy();
    match diagnose() {
        Diagnosis::Sound => Ok(true),
        Diagnosis::SerialOnly(cause) => {
            warn(format!(
                "warning: speculation cannot work here, so commands run serially: {cause}\n{remedy}"
            ));
            Ok(false)
        }
        Diagnosis::Uncontained(cause) => Err(Failure::new(format!(
            "commands cannot be contained here: {cause}\n{remedy}\n--env recorded needs no containment."
        ))),
    }
}

/// Returns the likeliest way to get a working sandbox here.
pub fn remedy() -> &'static str {
    let is = |name, value| kernel_setting(name).as_deref() == Some(value);
    if !cfg!(target_os = "linux") {
        "The shell environment and `serve` need Linux. Run them in a Linux container or virtual machine."
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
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

/// Reads a file of /proc/sys.
pub fn kernel_setting(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().into())
}
