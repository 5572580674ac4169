//! `--jobs`: a replay as several processes, each a shard on cores of its own.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};
use runahead_analysis::{Setup, Shard, Summary};
use runahead_engine::check_interrupt;
use runahead_replay::{RunFolder, create_empty, merge};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::Arguments;
use crate::children;

/// Where the jobs' folders lie until they are merged.
const PARTS: &str = ".jobs";

pub(super) fn run(arguments: &Arguments) -> Result<Summary> {
    let Arguments { out, jobs, shard, resume, .. } = arguments;
    let allowed = sched_getaffinity(None)?;
    let cores = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)));
    let usable = cores.len().min(std::thread::available_parallelism()?.get());
    ensure!(*jobs <= usable, "--jobs {jobs} on {usable} cores would make timed work share them");
    let parts = out.join(PARTS);
    if *resume && !parts.exists() && out.join("audit.jsonl").exists() {
        bail!("{}: it holds no unfinished jobs; resume it without --jobs", out.display());
    } else if !resume || !parts.exists() {
        create_empty(out)?;
    }
    let folders = Vec::from_iter((0..*jobs).map(|job| parts.join(job.to_string())));
    let mut started = Vec::new();
    for (job, (folder, own)) in folders.iter().zip(cores.chunks(cores.len() / jobs)).enumerate() {
        let mut set = CpuSet::new();
        own.iter().for_each(|&core| set.set(core));
        sched_setaffinity(None, &set)?;
        let part = format!("{}/{}", shard.index + shard.count * job, shard.count * jobs);
        started.push(children::start(again_with(&part, folder)?.stdout(Stdio::null()))?);
    }
    sched_setaffinity(None, &allowed)?;
    let statuses = started.into_iter().map(children::wait).collect::<Result<Vec<_>, _>>()?;
    check_interrupt()?;
    ensure!(
        statuses.iter().all(|it| matches!(it.code(), Some(0 | 1))),
        "a job failed; --resume goes on from here"
    );
    // Only a whole merge comes into view, and the parts go last.
    let merged = parts.join("merged");
    let _ = std::fs::remove_dir_all(&merged);
    let summary = merge(&folders, *shard, |setup| {
        RunFolder::create(&merged, Setup { jobs: *jobs, ..setup })
    })?;
    let _ = std::fs::remove_dir_all(out.join("tasks"));
    for name in ["tasks", "audit.jsonl", "tasks.csv", "summary.json"] {
        std::fs::rename(merged.join(name), out.join(name))?;
    }
    std::fs::remove_dir_all(parts)?;
    Ok(summary)
}

/// This very command, for one part. A flag that is given again outranks itself.
fn again_with(shard: &str, out: &Path) -> Result<Command> {
    let given = Vec::from_iter(std::env::args_os().skip(1));
    let (flags, paths) =
        given.split_at(given.iter().position(|it| it == "--").unwrap_or(given.len()));
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(flags)
        .args(["--jobs=1", "--resume", "--shard", shard, "--out"])
        .arg(out)
        .args(paths);
    Ok(command)
}

pub(super) fn shard(text: &str) -> Result<Shard, &'static str> {
    let parse = |(index, count): (&str, &str)| {
        Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? })
    };
    let shard = text
        .split_once('/')
        .and_then(parse)
        .filter(|it| it.index < it.count && it.count <= 1 << 24);
    shard.ok_or("it must be I/N, where I counts from 0 and is below N")
}
