//! Measures how fast `headroom` reads, and how its time and memory grow with the number of files.
//!
//! Each argument is a folder of logs that are not compressed.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex::bytes::Regex;
use runahead_benches::{
    CHILD, HEADER, milliseconds, name_of, report_to_parent, row, small_and_large,
};
use runahead_headroom::{Assumptions, headroom};
use runahead_trajectory::{Logs, find_files};

/// The smaller case reads about this much.
const BYTES: u64 = 200_000_000;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [flag, folder] = &arguments[..]
        && flag == CHILD
    {
        return child(folder.as_ref());
    }
    println!("{HEADER}");
    for folder in &arguments {
        let (name, scratch) = (name_of(folder), tempfile::tempdir()?);
        let (small, large) = (scratch.path().join("small"), scratch.path().join("large"));
        let bytes = multiply(folder.as_ref(), &small, BYTES)?;
        multiply(folder.as_ref(), &large, 10 * bytes)?;
        let megabytes = bytes as f64 / 1e6;
        let [time, memory, tenfold_time, tenfold_memory] = small_and_large(3, &[small], &[large])?;
        row(name, "read", megabytes, "MB");
        row(name, "rate", megabytes / time * 1e3, "MB/s");
        row(name, "peak memory", memory, "MB");
        row(name, "rate on ten times the files", megabytes * 10.0 / tenfold_time * 1e3, "MB/s");
        row(name, "time on ten times the files", tenfold_time / time, "ratio");
        row(name, "memory on ten times the files", tenfold_memory / memory, "ratio");
    }
    Ok(())
}

/// Fills `folder` with copies of the logs until it holds `wanted` bytes, and returns how many it
/// holds. Each round of copies gets new UUIDs, or it would be left out as a repeat of the first.
fn multiply(logs: &Path, folder: &Path, wanted: u64) -> Result<u64> {
    fs::create_dir(folder)?;
    let start_of_uuid = Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}-[0-9a-f]{4}-)")?;
    let (files, mut bytes) = (find_files(logs)?, 0);
    for (number, file) in files.iter().cycle().enumerate() {
        let (text, start) = (fs::read(file)?, format!("{:08x}$1", number / files.len()));
        let copy = start_of_uuid.replace_all(&text, start.as_bytes());
        fs::write(folder.join(number.to_string()), copy)?;
        bytes += text.len() as u64;
        if bytes >= wanted {
            break;
        }
    }
    Ok(bytes)
}

fn child(folder: &Path) -> Result<()> {
    let assumptions = Assumptions {
        model_seconds: 5.0,
        tool_seconds: None,
        actor_slots: 4,
        drop_reasoning: false,
    };
    let paths = [folder.to_owned()];
    report_to_parent(milliseconds(|| {
        let logs = Logs::find(&paths, &|_| {});
        let found = headroom(&logs, assumptions).context("no run")?;
        ensure!(logs.skipped().is_empty(), "a log was skipped");
        Ok(found)
    })?)
}
