//! Defines the flags of `runahead experiment`, which say how an experiment is to be run.

use std::path::PathBuf;

use globset::Glob;
use runahead_method::flags::{assignment, between};

#[derive(clap::Args)]
pub struct Options {
    /// The settings and the grid; docs/experiments.md gives the format
    #[arg(value_name = "FILE.toml")]
    pub(crate) file: PathBuf,
    /// What ${NAME} stands for in the file, such as the folder of the corpus (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub(crate) set: Vec<(String, String)>,
    /// Run only the cases whose names match
    #[arg(long, value_name = "GLOB", default_value = "*")]
    pub(crate) only: Glob,
    /// Keep a run folder for each case in DIR/NAME/, where NAME is the experiment; finished ones are not run again
    #[arg(long, value_name = "DIR", default_value = "target/experiments")]
    pub(crate) runs: PathBuf,
    /// Write the CSV, LaTeX and SVG files here
    #[arg(long, value_name = "DIR", default_value = "results")]
    pub(crate) results: PathBuf,
    /// Replay each case in this many processes, each on cores of its own
    #[arg(long, value_name = "N", value_parser = between(1, 1024), group = "way")]
    pub(crate) jobs: Option<usize>,
    /// Submit N shards to Slurm as a job array, and a merge that waits for it
    #[arg(long, value_name = "N", value_parser = between(1, 100_000), group = "way")]
    pub(crate) slurm: Option<usize>,
    /// Replay only this shard of each case, and write no results
    #[arg(long, value_name = "I/N", group = "way")]
    pub(crate) shard: Option<String>,
    /// Replay nothing: join each case's shards, and write the results
    #[arg(long, group = "way")]
    pub(crate) merge: bool,
    /// Options for sbatch, such as --partition and --time
    #[arg(last = true, value_name = "SBATCH_OPTION", requires = "slurm")]
    pub(crate) sbatch: Vec<String>,
}

impl Options {
    pub(crate) fn name(&self) -> String {
        self.file.file_stem().unwrap_or_default().display().to_string()
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.runs.join(self.name())
    }
}
