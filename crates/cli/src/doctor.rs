//! `runahead doctor` checks what this machine allows, and says how to mend what it does not.

use std::env::consts::{ARCH, OS};

use anyhow::Result;
use runahead_environments::{Diagnosis, diagnose, kernel_setting, remedy};

use crate::exit::Status;
use crate::table;
use crate::text::say;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Also try whether this command could be served early here; its writes are thrown away
    #[arg(value_name = "COMMAND", last = true)]
    words: Vec<String>,
}

pub(crate) fn run(Arguments { words }: &Arguments) -> Result<Status> {
    match check_machine() {
        Status::Done if !words.is_empty() => try_command(words),
        status => Ok(status),
    }
}

/// One word is a whole command line, and several are a program with its arguments.
#[cfg(target_os = "linux")]
fn try_command(words: &[String]) -> Result<Status> {
    let line = match words {
        [line] => line.clone(),
        _ => shlex::try_join(words.iter().map(String::as_str))?,
    };
    let outcome = runahead_service::try_command(&line, &std::env::current_dir()?)?;
    say(match &outcome {
        Ok(status) => format!("`{line}` can be served early. It ended with status {status}."),
        Err(refusal) => runahead_wrap::explain(refusal),
    });
    Ok(Status::flawed_if(outcome.is_err()))
}

#[cfg(not(target_os = "linux"))]
fn try_command(_: &[String]) -> Result<Status> {
    anyhow::bail!("trying a command needs Linux")
}

fn check_machine() -> Status {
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
    let release = kernel_setting("kernel/osrelease").unwrap_or_default();
    let version: Vec<u32> =
        release.split(['.', '-']).map_while(|part| part.parse().ok()).take(2).collect();
    let tracing = match version[..] >= [6, 6][..] {
        true => "ok",
        false => "no: before Linux 6.6, traced commands take two or three times as long",
    };
    let priority = match kernel_setting("kernel/sched_autogroup_enabled").as_deref() {
        Some("1") => "ok, unless a cgroup controls this process's CPU time",
        _ => {
            "no: guesses compete with real commands for CPU time\nSet kernel.sched_autogroup_enabled=1, or keep --tool-slots below the number of cores."
        }
    };
    let is_linux = cfg!(target_os = "linux");
    let system = if is_linux { format!("Linux {release}") } else { OS.into() };
    let mut rows = vec![("machine", format!("{system}, {ARCH}"))];
    rows.extend([("containment", containment), ("speculation", speculation)]);
    // These two rows are about settings of the Linux kernel.
    if is_linux {
        rows.extend([("fast tracing", tracing.into()), ("low priority", priority.into())]);
    }
    say(table::labelled(rows));
    say("--env recorded and --env worker need none of these.");
    Status::flawed_if(!matches!(diagnosis, Diagnosis::Sound))
}
