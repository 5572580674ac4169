//! Implements `--jobs`, which splits a replay into shards and runs each in a process on cores of
//! its own.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use runahead_runlog::{RunFolder, Setup, Summary, create_empty, merge};
use runahead_runtime::{Failure, Interrupt, wait_for_children};

use crate::Options;

/// The jobs' folders lie here until they are merged.
const PARTS: &str = ".jobs";

/// `command_for` gives the command that replays a shard, spelt as `I/N`, into a folder.
pub fn run_jobs(
    &Options { ref out, jobs, shard, resume, .. }: &Options,
    command_for: impl Fn(&str, &Path) -> Command,
    interrupt: &Interrupt,
) -> Result<Summary, Failure> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let parts = out.join(PARTS);
    if jobs > cores {
        let cause = format!("--jobs {jobs} on {cores} cores would make timed work share them");
        return Err(Failure::new(cause));
    } else if resume && !parts.exists() && out.join("audit.jsonl").exists() {
        return Err(Failure::at(out)("it holds no unfinished jobs; resume it without --jobs"));
    } else if !resume || !parts.exists() {
        create_empty(out)?;
    }
    let folders = Vec::from_iter((0..jobs).map(|job| parts.join(job.to_string())));
    let started = folders.iter().enumerate().map(|(job, folder)| {
        let part = format!("{}/{}", shard.index + shard.count * job, shard.count * jobs);
        start_on_own_cores(command_for(&part, folder).stdout(Stdio::null()), job, jobs)
    });
    if !wait_for_children(started.collect::<Result<_, _>>().map_err(Failure::new)?, interrupt)? {
        return Err(Failure::new("a job failed; --resume goes on from here"));
    }
    // The merge moves into place only once it is whole, and the jobs' folders are removed last.
    let merged = parts.join("merged");
    let _ = fs::remove_dir_all(&merged);
    let summary =
        merge(&folders, shard, |setup| RunFolder::create(&merged, Setup { jobs, ..setup }))?;
    let _ = fs::remove_dir_all(out.join("tasks"));
    for name in ["tasks", "audit.jsonl", "tasks.csv", "summary.json"] {
        fs::rename(merged.join(name), out.join(name)).map_err(Failure::at(out))?;
    }
    fs::remove_dir_all(&parts).map_err(Failure::at(&parts)).map(|()| summary)
}

/// The child inherits the cores that this thread has at its start.
#[cfg(target_os = "linux")]
fn start_on_own_cores(command: &mut Command, job: usize, jobs: usize) -> std::io::Result<Child> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
    let (allowed, mut own) = (sched_getaffinity(None)?, CpuSet::new());
    let cores = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)));
    cores.chunks(cores.len() / jobs).nth(job).into_iter().flatten().for_each(|&core| own.set(core));
    sched_setaffinity(None, &own)?;
    let child = command.spawn();
    sched_setaffinity(None, &allowed)?;
    child
}

/// Other systems let no program choose its cores.
#[cfg(not(target_os = "linux"))]
fn start_on_own_cores(command: &mut Command, _: usize, _: usize) -> std::io::Result<Child> {
    command.spawn()
}
