//! Submits an experiment as a Slurm job array, in which task I replays shard I of every case.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::process::{Command, Stdio};

use runahead_runtime::Failure;
use runahead_trajectory::Warn;

use crate::Options;

pub(crate) fn submit(options: &Options, shards: usize, say: Warn<'_>) -> Result<(), Failure> {
    let (folder, command) = (options.folder(), job_command(options).map_err(Failure::new)?);
    // The jobs' logs go here, and can quote what a command printed.
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    created.map_err(Failure::at(&folder))?;
    let task = format!("{command} --shard=\"$SLURM_ARRAY_TASK_ID/{shards}\"");
    let array = sbatch(options, "slurm-%A_%a.log", &format!("--array=0-{}", shards - 1), &task)?;
    say(format!("Job {array} is the array of {shards} shards."));
    // With `afterok`, a failed task would leave the merge pending for ever. With `afterany`, the
    // merge runs and names the unfinished shard.
    let dependency = format!("--dependency=afterany:{array}");
    let merge = sbatch(options, "slurm-%j.log", &dependency, &format!("{command} --merge"))?;
    say(format!("Job {merge} merges them, and writes {}.", options.results.display()));
    say(format!("Their logs go to {}. If a task fails, submit again.", folder.display()));
    Ok(())
}

/// Returns the current command as shell text, without the flags that say how to run it. Relative
/// paths stay valid, because jobs start in this working directory.
fn job_command(Options { file, set, only, runs, results, .. }: &Options) -> io::Result<String> {
    let mut words = vec![
        std::env::current_exe()?.display().to_string(),
        "experiment".into(),
        std::path::absolute(file)?.display().to_string(),
        format!("--only={only}"),
        format!("--runs={}", runs.display()),
        format!("--results={}", results.display()),
    ];
    words.extend(set.iter().map(|(name, value)| format!("--set={name}={value}")));
    shlex::try_join(words.iter().map(String::as_str)).map_err(io::Error::other)
}

/// Submits a job, and returns its id.
fn sbatch(options: &Options, log: &str, option: &str, command: &str) -> Result<String, Failure> {
    let folder = options.folder().display().to_string().replace('%', "%%");
    let output = Command::new("sbatch")
        .args([format!("--job-name={}", options.name()), format!("--output={folder}/{log}")])
        .args(&options.sbatch)
        .args(["--parsable", option, &format!("--wrap=exec {command}")])
        .stderr(Stdio::inherit())
        .output()
        .map_err(Failure::at("sbatch".as_ref()))?;
    if !output.status.success() {
        return Err(Failure::new(format!("sbatch failed ({})", output.status)));
    }
    // A cluster's name may follow the id.
    Ok(String::from_utf8_lossy(&output.stdout).trim().split(';').take(1).collect())
}
