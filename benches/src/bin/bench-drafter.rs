//! How long a draft takes, and how mining and training grow with the corpus.
//!
//! Each argument is a folder of logs.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Error, Result};
use runahead_benches::{
    CHILD, HEADER, in_child, medians, milliseconds, name_of, quantile, report_to_parent, row,
};
use runahead_drafters::{Recipe, Source, Trained, TrainingRun};
use runahead_macros::Library;
use runahead_trajectory::{Speaker, Trajectory, find_files, read_file};

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [flag, job, copies, folder] = &arguments[..]
        && flag == CHILD
    {
        return child(job, copies.parse()?, folder);
    }
    println!("{HEADER}");
    for folder in &arguments {
        let name = name_of(folder);
        drafts(name, &read(folder)?)?;
        for job in ["mine", "train"] {
            growth(name, job, folder)?;
        }
    }
    Ok(())
}

fn read(folder: &str) -> Result<Vec<Trajectory>> {
    let files = find_files(folder.as_ref())?.into_iter().map(|file| read_file(&file));
    Ok(files.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

fn train<'a>(runs: impl Iterator<Item = &'a Trajectory>) -> Result<Trained> {
    let runs = runs.map(|trajectory| TrainingRun { trajectory, group: trajectory.task.clone() });
    Recipe::Learned(Source::DEFAULT.into()).train(&Vec::from_iter(runs)).map_err(Error::msg)
}

/// Drafts each turn of a fifth of the tasks. A draft's time includes taking in the turn before it.
fn drafts(name: &str, runs: &[Trajectory]) -> Result<()> {
    let tasks = BTreeSet::from_iter(runs.iter().map(|run| &run.task));
    let held_out = BTreeSet::from_iter(tasks.into_iter().step_by(5));
    let trained = train(runs.iter().filter(|run| !held_out.contains(&run.task)))?;
    let mut times = Vec::new();
    for run in runs.iter().filter(|run| held_out.contains(&run.task)) {
        let mut drafter = trained.drafter(run, None).context("no drafter")?;
        for pair in run.turns.windows(2) {
            let last = Arc::new(pair[0].clone());
            let is_asked = pair[1].speaker == Speaker::Actor;
            let time = milliseconds(|| {
                drafter.commit(&last);
                Ok(is_asked.then(|| std::hint::black_box(drafter.draft(&[]))))
            })?;
            times.extend(is_asked.then_some(time));
        }
    }
    for (case, share) in [("draft p50", 0.5), ("draft p99", 0.99)] {
        row(name, case, quantile(times.clone(), share), "ms");
    }
    Ok(())
}

fn growth(name: &str, job: &str, folder: &str) -> Result<()> {
    let measure = |copies| in_child([job, copies, folder]);
    let rounds = if job == "mine" { 5 } else { 1 };
    let [time, memory, tenfold_time, tenfold_memory] = medians(rounds, || {
        let ([a, b], [c, d]) = (measure("1")?, measure("10")?);
        Ok([a, b, c, d])
    })?;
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
        runs.extend(read(folder)?.into_iter().map(renamed));
    }
    let time = match job {
        "mine" => milliseconds(|| Ok(Library::mine(&runs))),
        _ => milliseconds(|| train(runs.iter())),
    }?;
    report_to_parent(time)
}
