//! Helps the benchmarks to time several things side by side, and to print their figures as CSV.

pub mod proxy;
pub mod replay;
mod results;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use runahead_trajectory::{Logs, Trajectory};

pub use results::Results;

pub const HEADER: &str = "benchmark,case,value,unit";

pub fn row(benchmark: &str, case: &str, value: f64, unit: &str) {
    println!("{benchmark},{case},{value:.3},{unit}");
}

pub fn milliseconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

/// Each round takes one reading of each thing, so that a slow spell of the machine hits all alike.
/// Returns each thing's median. A first round warms the caches and is left out.
pub fn medians<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let readings: Vec<_> = (0..=rounds).map(|_| round()).collect::<Result<_>>()?;
    let of = |thing: usize| readings[1..].iter().map(|round| round[thing]).collect();
    Ok(std::array::from_fn(|thing| quantile(of(thing), 0.5)))
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// Returns the `runahead` that was built together with this benchmark.
pub fn own_binary() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("runahead"))
}

pub fn read_runs(folder: &str) -> Result<Vec<Trajectory>> {
    Ok(Logs::find(&[folder.into()], &|warning| eprintln!("{warning}")).read_all()?)
}

pub fn name_of(folder: &str) -> &str {
    folder.trim_end_matches('/').rsplit('/').next().unwrap_or(folder)
}

/// A benchmark gets this first argument when [`small_and_large`] starts it to do one job.
pub const CHILD: &str = "--child";

/// Measures a small job and a large one side by side, each in a process of its own. Returns the
/// median milliseconds and peak MB of the small job, and then those of the large one.
pub fn small_and_large<S: AsRef<OsStr>>(
    rounds: usize,
    small: &[S],
    large: &[S],
) -> Result<[f64; 4]> {
    medians(rounds, || Ok([in_child(small)?, in_child(large)?].as_flattened().try_into()?))
}

/// Does one job in a process of its own. Returns its milliseconds and its peak memory in MB.
fn in_child(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<[f64; 2]> {
    let output = Command::new(std::env::current_exe()?).arg(CHILD).args(arguments).output()?;
    let text = String::from_utf8(output.stdout)?;
    let (time, memory) = text.trim().split_once(' ').context("the child failed")?;
    Ok([time.parse()?, memory.parse()?])
}

pub fn report_to_parent(milliseconds: f64) -> Result<()> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    println!("{milliseconds} {}", peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0);
    Ok(())
}
