//! Measures how fast `runahead replay` goes on recorded results, and how its cost grows with the
//! number of runs and with their length. Each figure covers the whole command, from reading the
//! logs to writing summary.json.
//!
//! The argument is a folder of logs.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use runahead_benches::replay::{replay_with, training_and_logs, write};
use runahead_benches::{HEADER, medians, name_of, own_binary, read_runs, row};
use runahead_trajectory::{Speaker, Trajectory, Turn, find_files};
use tempfile::{TempDir, tempdir};

const ROUNDS: usize = 3;
const NO_DRAFTER: [&str; 2] = ["--drafter", "none"];

fn main() -> Result<()> {
    let folder = std::env::args().nth(1).context("usage: bench-replay FOLDER")?;
    let (name, files) = (name_of(&folder), find_files(folder.as_ref())?);
    let runs = read_runs(&folder)?;
    println!("{HEADER}");
    by_number(name, "copies of the logs", |count| {
        let logs = tempdir()?;
        let copies = count.div_ceil(runs.len()) * files.len();
        for (number, file) in files.iter().cycle().take(copies).enumerate() {
            fs::copy(file, logs.path().join(number.to_string()))?;
        }
        Ok(logs)
    })?;
    by_number(name, "one ATIF file a run", |count| write(&runs, count, count))?;
    by_number(name, "four JSONL files", |count| write(&runs, count, 4))?;
    default_drafter(name, &runs)?;
    by_length(name, "no drafter", &runs, 20, &NO_DRAFTER)?;
    by_length(name, "default drafter untrained", &runs, 2, &[])
}

fn by_number(name: &str, layout: &str, logs: impl Fn(usize) -> Result<TempDir>) -> Result<()> {
    let (few, many) = (logs(1000)?, logs(10_000)?);
    let [little_memory, turns, wall, cpu, memory] = medians(ROUNDS, || {
        let [.., little_memory] = replay(few.path(), &NO_DRAFTER)?;
        let [turns, wall, cpu, memory] = replay(many.path(), &NO_DRAFTER)?;
        Ok([little_memory, turns, wall, cpu, memory])
    })?;
    rates(name, &format!("no drafter; 10000 runs in {layout}"), [turns, wall, cpu, memory]);
    row(name, &format!("no drafter; 1000 runs in {layout}; peak memory"), little_memory, "MB");
    Ok(())
}

/// Trains the default drafter on half of the tasks, and replays copies of the rest. The time
/// includes the training.
fn default_drafter(name: &str, runs: &[Trajectory]) -> Result<()> {
    let [training, logs] = training_and_logs(runs, 1000)?;
    let training = training.path().to_string_lossy();
    for slots in ["1", "4"] {
        let flags = ["--train", &training, "--actor-slots", slots];
        let figures = medians(ROUNDS, || replay(logs.path(), &flags))?;
        rates(name, &format!("default drafter; 1000 runs; {slots} actor slots"), figures);
    }
    Ok(())
}

/// Replays `copies` of a long run, so that the start of the process flatters no ratio.
fn by_length(
    name: &str,
    drafter: &str,
    runs: &[Trajectory],
    copies: usize,
    flags: &[&str],
) -> Result<()> {
    let logs = |length| write(&[joined(runs, length)], copies, copies);
    let (short, long) = (logs(1000)?, logs(10_000)?);
    let [wall, cpu] = medians(ROUNDS, || {
        let (short, long) = (replay(short.path(), flags)?, replay(long.path(), flags)?);
        Ok([long[1] / short[1], long[2] / short[2]])
    })?;
    row(name, &format!("{drafter}; 10000 turns against 1000; wall time"), wall, "ratio");
    row(name, &format!("{drafter}; 10000 turns against 1000; CPU time"), cpu, "ratio");
    Ok(())
}

fn rates(name: &str, case: &str, [turns, wall, cpu, memory]: [f64; 4]) {
    row(name, &format!("{case}; by wall time"), turns / wall, "turns/s");
    row(name, &format!("{case}; by CPU time"), turns / cpu, "turns/s");
    row(name, &format!("{case}; peak memory"), memory, "MB");
}

/// Joins the runs into one, and repeats them until the actor has had `length` turns.
fn joined(runs: &[Trajectory], length: usize) -> Trajectory {
    let mut taken = 0;
    let is_wanted = |turn: &&Turn| {
        taken += usize::from(turn.speaker == Speaker::Actor);
        taken <= length
    };
    let turns = runs.iter().cycle().flat_map(|run| &run.turns).take_while(is_wanted);
    Trajectory { turns: turns.cloned().collect(), ..runs[0].clone() }
}

fn replay(logs: &Path, flags: &[&str]) -> Result<[f64; 4]> {
    replay_with(&own_binary()?, logs, flags)
}
