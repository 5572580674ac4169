//! An experiment as a Slurm job array, in which task I replays shard I of every case.

use std::process::{Command, Stdio};

use std::os::unix::fs::DirBuilderExt;

use anyhow::{Context, Result, ensure};

use super::Arguments;
use crate::text::say;

pub(super) fn submit(arguments: &Arguments, shards: usize) -> Result<()> {
    let (folder, command) = (arguments.folder(), again(arguments)?);
    // The jobs' logs go here, and can quote what a command printed.
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    created.with_context(|| folder.display().to_string())?;
    let array = sbatch(
        arguments,
        "slurm-%A_%a.log",
        &format!("--array=0-{}", shards - 1),
        &format!("{command} --shard=\"$SLURM_ARRAY_TASK_ID/{shards}\""),
    )?;
    say(format_args!("Job {array} is the array of {shards} shards."));
    // With `afterok`, a failed task would leave the merge pending for ever. This way it names the shard.
    let merge = sbatch(
        arguments,
        "slurm-%j.log",
        &format!("--dependency=afterany:{array}"),
        &format!("{command} --merge"),
    )?;
    say(format_args!("Job {merge} merges them, and writes {}.", arguments.results.display()));
    say(format_args!("Their logs go to {}. If a task fails, submit again.", folder.display()));
    Ok(())
}

/// This command for a shell, without the way to run it. Jobs start in this working directory.
fn again(Arguments { file, set, only, runs, results, .. }: &Arguments) -> Result<String> {
    let mut words = vec![
        std::env::current_exe()?.display().to_string(),
        "experiment".into(),
        std::path::absolute(file)?.display().to_string(),
        format!("--only={only}"),
        format!("--runs={}", runs.display()),
        format!("--results={}", results.display()),
    ];
    words.extend(set.iter().map(|(name, value)| format!("--set={name}={value}")));
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}

/// Returns the job's id.
fn sbatch(arguments: &Arguments, log: &str, option: &str, command: &str) -> Result<String> {
    let folder = arguments.folder().display().to_string().replace('%', "%%");
    let output = Command::new("sbatch")
        .args([format!("--job-name={}", arguments.name()), format!("--output={folder}/{log}")])
        .args(&arguments.sbatch)
        .args(["--parsable", option, &format!("--wrap=exec {command}")])
        .stderr(Stdio::inherit())
        .output()
        .context("sbatch")?;
    ensure!(output.status.success(), "sbatch failed ({})", output.status);
    // A cluster's name may follow the id.
    Ok(String::from_utf8_lossy(&output.stdout).trim().split(';').take(1).collect())
}
