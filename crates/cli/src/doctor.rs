//! `runahead doctor`

use runahead_environments::{Diagnosis, diagnose, kernel_setting, remedy};

use crate::exit::Status;
use crate::table;
use crate::text::say;

pub(crate) fn run() -> Status {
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
    let machine = match cfg!(target_os = "linux") {
        true => format!("Linux {release}"),
        false => std::env::consts::OS.into(),
    };
    let rows = [
        ["machine".into(), format!("{machine}, {}", std::env::consts::ARCH)],
        ["containment".into(), containment],
        ["speculation".into(), speculation],
        ["fast tracing".into(), tracing.into()],
        ["low priority".into(), priority.into()],
    ];
    // The last two rows are about settings of the Linux kernel.
    say(table::plain(rows.into_iter().take(if cfg!(target_os = "linux") { 5 } else { 3 })));
    say("--env recorded and --env worker need none of these.");
    Status::flawed_if(!matches!(diagnosis, Diagnosis::Sound))
}
