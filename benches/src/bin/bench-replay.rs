//! How fast `runahead replay` goes on recorded results, and how its cost grows with the number of
//! runs and with their length. Each figure is of the whole command, from reading to summary.json.
//!
//! The argument is a folder of logs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use runahead_benches::{HEADER, medians, milliseconds, name_of, row};
use runahead_trajectory::{Speaker, Trajectory, Turn, find_files, read_file, to_atif};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

const ROUNDS: usize = 3;
const NO_DRAFTER: [&str; 2] = ["--drafter", "none"];

fn main() -> Result<()> {
    let folder = std::env::args().nth(1).context("usage: bench-replay FOLDER")?;
    let (name, files) = (name_of(&folder), find_files(folder.as_ref())?);
    let runs = files.iter().map(|file| read_file(file)).collect::<Result<Vec<_>, _>>()?.concat();
    println!("{HEADER}");
    by_number(name, "copies of the logs", |count| {
        let logs = tempdir()?;
        for (number, file) in
            (0..count.div_ceil(runs.len()) * files.len()).zip(files.iter().cycle())
        {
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
        let ([.., little_memory], [turns, wall, cpu, memory]) =
            (replay(few.path(), &NO_DRAFTER)?, replay(many.path(), &NO_DRAFTER)?);
        Ok([little_memory, turns, wall, cpu, memory])
    })?;
    rates(name, &format!("no drafter; 10000 runs in {layout}"), [turns, wall, cpu, memory]);
    row(name, &format!("no drafter; 1000 runs in {layout}; peak memory"), little_memory, "MB");
    Ok(())
}

/// It learns from half of the tasks, and replays copies of the rest. Training is in the time.
fn default_drafter(name: &str, runs: &[Trajectory]) -> Result<()> {
    let tasks = BTreeSet::from_iter(runs.iter().map(|run| &run.task));
    let taught = BTreeSet::from_iter(tasks.into_iter().step_by(2));
    let (taught, asked): (Vec<_>, Vec<_>) =
        runs.iter().cloned().partition(|run| taught.contains(&run.task));
    ensure!(!asked.is_empty(), "the logs are of one task");
    let (training, logs) = (write(&taught, taught.len(), 1)?, write(&asked, 1000, 1000)?);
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

/// The runs one after another, again and again, until the actor has had `length` turns.
fn joined(runs: &[Trajectory], length: usize) -> Trajectory {
    let mut taken = 0;
    let is_wanted = |turn: &&Turn| {
        taken += usize::from(turn.speaker == Speaker::Actor);
        taken <= length
    };
    let turns = runs.iter().cycle().flat_map(|run| &run.turns).take_while(is_wanted);
    Trajectory { turns: turns.cloned().collect(), ..runs[0].clone() }
}

/// `count` runs, each with a task of its own, as lines of ATIF in so many files.
fn write(runs: &[Trajectory], count: usize, files: usize) -> Result<TempDir> {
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
fn replay(logs: &Path, flags: &[&str]) -> Result<[f64; 4]> {
    let scratch = tempdir()?;
    let (out, usage) = (scratch.path().join("out"), scratch.path().join("usage"));
    let mut command = Command::new("time");
    command.args(["-f", "%U %S %M", "-o"]).arg(&usage);
    command.arg(std::env::current_exe()?.with_file_name("runahead"));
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
