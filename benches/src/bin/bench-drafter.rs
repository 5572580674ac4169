//! Measures how mining and training grow with the corpus. Each argument is a folder of logs.

use anyhow::Result;
use runahead_benches::{
    CHILD, HEADER, milliseconds, name_of, read_runs, report_to_parent, row, small_and_large,
};
use runahead_drafters::{Recipe, Source};
use runahead_macros::Library;
use runahead_runtime::Interrupt;
use runahead_trajectory::Trajectory;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [flag, job, copies, folder] = &arguments[..]
        && flag == CHILD
    {
        return child(job, copies.parse()?, folder);
    }
    println!("{HEADER}");
    for folder in &arguments {
        for job in ["mine", "train"] {
            growth(name_of(folder), job, folder)?;
        }
    }
    Ok(())
}

fn growth(name: &str, job: &str, folder: &str) -> Result<()> {
    let rounds = if job == "mine" { 5 } else { 1 };
    let [time, memory, tenfold_time, tenfold_memory] =
        small_and_large(rounds, &[job, "1", folder], &[job, "10", folder])?;
    row(name, &format!("{job} time"), time, "ms");
    row(name, &format!("{job} peak memory"), memory, "MB");
    row(name, &format!("{job} time on ten times the runs"), tenfold_time / time, "ratio");
    row(name, &format!("{job} memory on ten times the runs"), tenfold_memory / memory, "ratio");
    Ok(())
}

/// Each copy is read afresh and has task names of its own, so that copies share nothing.
fn child(job: &str, copies: usize, folder: &str) -> Result<()> {
    let mut runs = Vec::new();
    for copy in 0..copies {
        let renamed = |run: Trajectory| Trajectory { task: format!("{copy} {}", run.task), ..run };
        runs.extend(read_runs(folder)?.into_iter().map(renamed));
    }
    let time = match job {
        "mine" => milliseconds(|| Ok(Library::mine(&runs))),
        _ => milliseconds(|| {
            Ok(Recipe::learned(&Source::DEFAULT).train_by_task(&runs, &Interrupt::default())?)
        }),
    }?;
    report_to_parent(time)
}
