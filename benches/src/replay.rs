//! Makes logs of a given size, and times a binary's replay of them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use runahead_trajectory::{Trajectory, to_atif};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::milliseconds;

/// Writes the runs of half of the tasks to learn from, and `count` copies of the rest to replay.
pub fn training_and_logs(runs: &[Trajectory], count: usize) -> Result<[TempDir; 2]> {
    let tasks = BTreeSet::from_iter(runs.iter().map(|run| &run.task));
    let learned = BTreeSet::from_iter(tasks.into_iter().step_by(2));
    let (training, replayed): (Vec<_>, Vec<_>) =
        runs.iter().cloned().partition(|run| learned.contains(&run.task));
    ensure!(!replayed.is_empty(), "the logs are of one task");
    Ok([write(&training, training.len(), 1)?, write(&replayed, count, count)?])
}

/// Writes `count` runs, each with a task of its own, as lines of ATIF spread over `files` files.
pub fn write(runs: &[Trajectory], count: usize, files: usize) -> Result<TempDir> {
    let logs = tempdir()?;
    for (number, run) in runs.iter().cycle().take(count).enumerate() {
        let run = Trajectory { task: format!("{number} {}", run.task), ..run.clone() };
        let path = logs.path().join((number % files).to_string());
        let mut file = File::options().create(true).append(true).open(path)?;
        file.write_all(format!("{}\n", to_atif(&run)).as_bytes())?;
    }
    Ok(logs)
}

/// Returns the actor's turns, the wall seconds, the user and system seconds, and the peak MB.
pub fn replay_with(binary: &Path, logs: &Path, flags: &[&str]) -> Result<[f64; 4]> {
    let scratch = tempdir()?;
    let (out, usage) = (scratch.path().join("out"), scratch.path().join("usage"));
    let mut command = Command::new("time");
    command.args(["-f", "%U %S %M", "-o"]).arg(&usage).arg(binary);
    command.arg("replay").arg(logs).args(flags).arg("--out").arg(&out).stdout(Stdio::null());
    let wall = milliseconds(|| {
        let output = command.output().context("cannot start GNU time")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    })?;
    let usage = fs::read_to_string(usage)?;
    let usage = usage.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let summary: Value = serde_json::from_slice(&fs::read(out.join("summary.json"))?)?;
    let turns = summary["turns"].as_f64().context("the summary has no turns")?;
    Ok([turns, wall / 1e3, usage[0] + usage[1], usage[2] / 1024.0])
}
