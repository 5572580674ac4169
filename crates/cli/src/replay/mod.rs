//! `runahead replay`

mod arguments;
mod environment;
mod jobs;
mod method;

use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use runahead_analysis::{Setup, Summary};
use runahead_drafters::Memory;
use runahead_replay::{
    Corpus, FolderError, MacroSource, Progress, Replay, RunFolder, Split, Timing,
};

use crate::policy::Policy;
use crate::text::{say, warn};
use crate::{Status, logs, table};
pub(crate) use arguments::Arguments;
use arguments::{ClockName, spelling};
use method::Method;

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    if arguments.jobs > 1 {
        return Ok(conclude(&jobs::run(arguments)?, &arguments.out));
    }
    let (mut replay, mut setup) = prepare(arguments)?;
    let mut training_ids = Vec::new();
    let mut corpus = logs::corpus(&arguments.paths, arguments.skip_cut_off)?;
    if !arguments.training.train.is_empty() {
        let training = logs::corpus(&arguments.training.train, arguments.skip_cut_off)?;
        training_ids.extend(training.recordings.iter().map(|it| it.id.clone()));
        replay.split.training = training.runs().collect::<Result<_, _>>()?;
        corpus.skipped.extend(training.skipped);
    }
    if let MacroSource::Given(library) = &replay.macros
        && let count @ 1.. =
            corpus.recordings.iter().filter(|it| library.tasks().contains(&it.task)).count()
    {
        warn(format_args!(
            "the macro library was mined from the tasks of {count} of these runs; each goes without its own task's counts"
        ));
    }
    setup.inputs = digest(arguments, &corpus, training_ids)?;
    let open = if arguments.resume { RunFolder::resume } else { RunFolder::create };
    let summary = execute(replay, &corpus, setup, |setup| open(&arguments.out, setup))?;
    Ok(conclude(&summary, &arguments.out))
}

/// Of all that shards must agree on besides their [`Setup`]. Folders may lie elsewhere on each node.
fn digest(arguments: &Arguments, corpus: &Corpus, mut training_ids: Vec<String>) -> Result<String> {
    let Arguments { environment, method, .. } = arguments;
    let mut ids = Vec::from_iter(corpus.recordings.iter().map(|it| &it.id));
    ids.sort_unstable();
    training_ids.sort_unstable();
    let files = [&environment.policy, &method.macros, &method.drafts]
        .map(|it| it.as_ref().map(std::fs::read_to_string));
    let files = files.into_iter().map(Option::transpose).collect::<Result<Vec<_>, _>>()?;
    let all = serde_json::json!([
        ids,
        training_ids,
        files,
        environment.tool_timeout,
        environment.tool_env,
        method.drafter_command
    ]);
    Ok(blake3::hash(all.to_string().as_bytes()).to_hex()[..16].into())
}

pub(crate) fn conclude(summary: &Summary, out: &Path) -> Status {
    if summary.trajectories > 0 {
        say(table::closing(summary));
    }
    say(format_args!("Results are in {}", out.display()));
    status(summary)
}

pub(crate) fn status(summary: &Summary) -> Status {
    let counts = &summary.counts;
    // The figures then say more about the drafter's failures than about its guesses.
    let is_drafter_broken = counts.drafter_failures * 2 > counts.drafter_requests;
    let is_flawed = counts.false_accepts + summary.failures > 0 || is_drafter_broken;
    if is_flawed { Status::Flawed } else { Status::Done }
}

/// Turns the flags into a replay, and into the settings that its figures are labelled with.
pub(crate) fn prepare(arguments: &Arguments) -> Result<(Replay, Setup)> {
    let Arguments { environment, method, training, time, .. } = arguments;
    let policy = Policy::read(environment.policy.as_deref())?;
    let mut chosen = Method::from_flags(method);
    let (provider, can_speculate) = environment::provider(environment, chosen.validator, &policy)?;
    if !can_speculate {
        chosen.settings.tool_slots = 0;
    }
    let (recipe, macros) = (chosen.recipe(method)?, chosen.macros(method)?);
    let (drafter, Method { validator, mut settings, .. }) = (chosen.drafter_name(method), chosen);
    settings.barred_tools = policy.barred.tools;
    let memory =
        training.memory.as_deref().map(Memory::open).transpose().map_err(anyhow::Error::msg)?;
    let setup = Setup {
        clock: spelling(time.clock),
        estimate: !provider.is_real(),
        preset: method.preset.map(spelling),
        validator: spelling(validator),
        model_seconds: time.model_seconds,
        assumed_tool_seconds: environment.tool_seconds,
        contention: time.contention,
        token_ms: time.token_ms,
        folds: training.folds,
        group_by: training.group_by.clone(),
        shard: arguments.shard,
        ..Setup::new(&settings, &spelling(environment.env), drafter)
    };
    let is_real = time.clock == ClockName::Real;
    let timing = Timing {
        is_real,
        model_seconds: time.model_seconds,
        contention: time.contention,
        token_ms: time.token_ms,
    };
    let split =
        Split { training: Vec::new(), folds: training.folds, group_by: training.group_by.clone() };
    Ok((
        Replay {
            provider,
            recipe,
            macros,
            memory,
            settings,
            timing,
            split,
            shard: arguments.shard,
            keep_workspace: environment.keep_workspace,
        },
        setup,
    ))
}

/// Runs a replay with a progress bar, or with a line now and then where there is no terminal.
pub(crate) fn execute(
    replay: Replay,
    corpus: &Corpus,
    setup: Setup,
    open: impl FnOnce(Setup) -> Result<RunFolder, FolderError>,
) -> Result<Summary> {
    // It can be set only once, and `demo` comes here twice.
    let _ = ctrlc::set_handler(runahead_engine::interrupt);
    let mut total = 0;
    let bar = ProgressBar::new(0)
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?);
    bar.enable_steady_tick(Duration::from_secs(1));
    let (mut started, mut last_line) = (0, Instant::now());
    let summary = replay.run(corpus, setup, open, |progress| match progress {
        Progress::Planned(runs) => {
            total = runs;
            bar.set_length(runs as u64);
        }
        Progress::Started(recording) => {
            bar.set_position(started);
            bar.set_message(recording.id.clone());
            started += 1;
            if !std::io::stderr().is_terminal() && last_line.elapsed() > Duration::from_secs(5) {
                warn(format_args!("[{started}/{total}] {}", recording.id));
                last_line = Instant::now();
            }
        }
        Progress::Failed(recording, cause) => {
            bar.suspend(|| {
                warn(format_args!(
                    "failed {} of {}: {cause}",
                    recording.id,
                    recording.source.display()
                ))
            });
        }
    });
    bar.finish_and_clear();
    Ok(summary?)
}
