//! `runahead experiment`

mod case;
mod slurm;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use globset::Glob;
use runahead_experiment::{Plan, Results};

use crate::Status;
use crate::flags::{assignment, between};
use crate::text::{self, Readers, say, warn};
use case::Runner;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The settings and the grid; docs/experiments.md gives the format
    #[arg(value_name = "FILE.toml")]
    file: PathBuf,
    /// What ${NAME} stands for in the file, such as the folder of the corpus (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Run only the cases whose names match
    #[arg(long, value_name = "GLOB", default_value = "*")]
    only: Glob,
    /// Keep a run folder for each case in DIR/<experiment>/; finished ones are not run again
    #[arg(long, value_name = "DIR", default_value = "target/experiments")]
    runs: PathBuf,
    /// Write the CSV and SVG files here
    #[arg(long, value_name = "DIR", default_value = "results")]
    results: PathBuf,
    /// Replay each case in this many processes, each on cores of its own
    #[arg(long, value_name = "N", value_parser = between(1, 1024), group = "way")]
    jobs: Option<usize>,
    /// Submit N shards to Slurm as a job array, and a merge that waits for it
    #[arg(long, value_name = "N", value_parser = between(1, 100_000), group = "way")]
    slurm: Option<usize>,
    /// Replay only this shard of each case, and write no results
    #[arg(long, value_name = "I/N", group = "way")]
    shard: Option<String>,
    /// Replay nothing: join each case's shards, and write the results
    #[arg(long, group = "way")]
    merge: bool,
    /// Options for sbatch, such as --partition and --time
    #[arg(last = true, value_name = "SBATCH_OPTION", requires = "slurm")]
    sbatch: Vec<String>,
}

impl Arguments {
    fn name(&self) -> String {
        self.file.file_stem().unwrap_or_default().display().to_string()
    }

    fn folder(&self) -> PathBuf {
        self.runs.join(self.name())
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { file, only, .. } = arguments;
    let plan = text::read(file, Plan::parse)?;
    // A mistake in the last case must not show only after hours.
    let runners = plan.cases.iter().map(|case| {
        let place = || format!("{}: case {}", file.display(), case.name());
        Runner::new(case, arguments).with_context(place)
    });
    let runners = runners.collect::<Result<Vec<_>>>()?;
    let (matcher, mut is_any_chosen, mut due) = (only.compile_matcher(), false, Vec::new());
    for runner in &runners {
        let is_chosen = matcher.is_match(&runner.name);
        is_any_chosen |= is_chosen;
        due.extend((!runner.is_finished()? && is_chosen).then_some(runner));
    }
    ensure!(is_any_chosen, "{}: no case matches {only}", file.display());
    if let Some(shards) = arguments.slurm {
        return slurm::submit(arguments, shards).map(|()| Status::Done);
    }
    for (number, runner) in (1..).zip(&due) {
        say(format_args!("Case {number} of {}: {}", due.len(), runner.name));
        let outcome = if arguments.merge { runner.merge() } else { runner.replay() };
        outcome.with_context(|| format!("case {}", runner.name))?;
    }
    if arguments.shard.is_some() { Ok(Status::Done) } else { conclude(&plan, &runners, arguments) }
}

/// A false accept is a figure like any other here, and only a failed run is a flaw.
fn conclude(plan: &Plan, runners: &[Runner], arguments: &Arguments) -> Result<Status> {
    let (mut finished, mut status) = (Vec::new(), Status::Done);
    for runner in runners {
        let Some(case) = runner.result()? else {
            warn(format_args!("the results lack {}, which is not finished", runner.name));
            continue;
        };
        if let count @ 1.. = case.replayed.summary.failures {
            let summary = runner.folder.join("summary.json");
            warn(format_args!(
                "{count} runs failed; to try them again, remove {}",
                summary.display()
            ));
            status = Status::Flawed;
        }
        finished.push(case);
    }
    for (name, contents) in Results::new(plan, &finished).files(&arguments.name()) {
        let path = arguments.results.join(name);
        text::write(&path, &contents, Readers::Anyone)?;
        say(format_args!("Wrote {}", path.display()));
    }
    Ok(status)
}
