//! Measures how fast `headroom` reads, and how its time and memory grow with the number of files.
//!
//! Each argument is a folder of logs.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use runahead_benches::{
    CHILD, HEADER, milliseconds, name_of, report_to_parent, row, small_and_large,
};
use runahead_headroom::{Assumptions, headroom};
use runahead_trajectory::{find_files, read_file};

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
        let megabytes = multiply(folder.as_ref(), &small, &large)? as f64 / 1e6;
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

/// Fills `small` with copies of the logs, and `large` with ten links to each. Returns the
/// number of bytes in `small`.
fn multiply(logs: &Path, small: &Path, large: &Path) -> Result<u64> {
    fs::create_dir(small)?;
    fs::create_dir(large)?;
    let (files, mut bytes) = (find_files(logs)?, 0);
    for (number, file) in files.iter().cycle().enumerate() {
        let copy = small.join(number.to_string());
        bytes += fs::copy(file, &copy)?;
        for link in 0..10 {
            fs::hard_link(&copy, large.join(format!("{number}-{link}")))?;
        }
        if bytes >= BYTES {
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
    let read = |file: &Path| read_file(file).expect("every log is sound");
    report_to_parent(milliseconds(|| {
        headroom(&find_files(folder)?, read, assumptions).context("no run")
    })?)
}
