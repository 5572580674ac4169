//! `runahead replay`

mod arguments;
mod environment;

use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use runahead_analysis::{FORMAT, Setup, Summary};
use runahead_drafters::Recipe;
use runahead_engine::{Failure, Fidelity, Settings};
use runahead_replay::{Corpus, Progress, Replay, RunFolder, Split, Timing};

use crate::text::{self, printable, say};
use crate::{Status, table};
pub(crate) use arguments::Arguments;
use arguments::{ClockName, DrafterName, FidelityName, History, ValidatorName, spelling};
use environment::Policy;

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let (mut replay, setup) = prepare(arguments)?;
    let mut corpus = read(&arguments.paths, arguments.skip_cut_off)?;
    if !arguments.training.train.is_empty() {
        let training = read(&arguments.training.train, arguments.skip_cut_off)?;
        corpus.skipped.extend(training.skipped);
        replay.split.training = training.recordings.into_iter().map(|it| it.trajectory).collect();
    }
    let summary = execute(replay, setup, &corpus, &arguments.out)?;
    if summary.trajectories > 0 {
        say(table::closing(&summary));
    }
    say(format_args!("Results are in {}", arguments.out.display()));
    Ok(status(&summary))
}

pub(crate) fn status(summary: &Summary) -> Status {
    if summary.counts.false_accepts + summary.failures > 0 { Status::Flawed } else { Status::Done }
}

pub(crate) fn read(paths: &[std::path::PathBuf], skip_cut_off: bool) -> Result<Corpus> {
    let mut corpus = Corpus::read(paths);
    corpus.skipped.iter().for_each(|(_, cause)| eprintln!("skipped {}", printable(cause)));
    if skip_cut_off && let count @ 1.. = corpus.leave_out_cut_off() {
        eprintln!("left out {count} runs that ended at a limit");
    }
    let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    ensure!(!corpus.recordings.is_empty(), "no usable run in {}", names.join(", "));
    Ok(corpus)
}

/// Turns the flags into a replay, and into the settings that its figures are labelled with.
pub(crate) fn prepare(arguments: &Arguments) -> Result<(Replay, Setup)> {
    let Arguments { environment, method, training, time, .. } = arguments;
    let drafter = method.drafter.unwrap_or(DrafterName::Default);
    let validator = method.validator.unwrap_or(ValidatorName::Traced);
    let policy = Policy::read(environment)?;
    let (provider, can_speculate) = environment::provider(environment, validator, &policy)?;
    let recipe = match (drafter, &method.drafts) {
        (DrafterName::Scripted, Some(path)) => {
            Recipe::Scripted(text::read(path, |text| serde_json::from_str(text))?)
        }
        (_, Some(_)) => anyhow::bail!("--drafts needs --drafter scripted"),
        (DrafterName::Oracle, _) => Recipe::Oracle,
        _ => Recipe::None,
    };
    let mut settings = Settings::default();
    settings.fidelity = match method.fidelity.unwrap_or(FidelityName::Exact) {
        FidelityName::Exact => Fidelity::Exact,
        FidelityName::Actions => Fidelity::Actions,
        FidelityName::Macro => Fidelity::Macro,
    };
    settings.keeps_prose = method.history == History::Full;
    settings.actor_slots = method.actor_slots.unwrap_or(1);
    settings.tool_slots = if can_speculate && drafter != DrafterName::None {
        method.tool_slots.unwrap_or(4)
    } else {
        0
    };
    settings.max_extra_requests = method.max_extra_requests;
    settings.max_age = Duration::from_secs_f64(method.max_age);
    settings.barred_tools = policy.barred.tools;
    let setup = Setup {
        format: FORMAT,
        fidelity: settings.fidelity,
        clock: spelling(time.clock),
        env: spelling(environment.env),
        estimate: !provider.is_real(),
        preset: None,
        drafter: spelling(drafter),
        validator: spelling(validator),
        history: spelling(method.history),
        actor_slots: settings.actor_slots,
        tool_slots: settings.tool_slots,
        max_extra_requests: settings.max_extra_requests,
        contention: time.contention,
        token_ms: time.token_ms,
        folds: training.folds,
        group_by: training.group_by.clone(),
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
            settings,
            timing,
            split,
            keep_workspace: environment.keep_workspace,
        },
        setup,
    ))
}

/// Runs a replay with a progress bar, or with a line now and then where there is no terminal.
pub(crate) fn execute(
    replay: Replay,
    setup: Setup,
    corpus: &Corpus,
    out: &Path,
) -> Result<Summary> {
    // It can be set only once, and `demo` comes here twice.
    let _ = ctrlc::set_handler(runahead_engine::interrupt);
    let total = corpus.recordings.len();
    let bar = ProgressBar::new(total as u64)
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?);
    bar.enable_steady_tick(Duration::from_secs(1));
    let (mut started, mut last_line) = (0, Instant::now());
    let create = || RunFolder::create(out, setup).map_err(Failure::new);
    let summary = replay.run(corpus, create, |progress| match progress {
        Progress::Started(recording) => {
            bar.set_position(started);
            bar.set_message(recording.id.clone());
            started += 1;
            if !std::io::stderr().is_terminal() && last_line.elapsed() > Duration::from_secs(5) {
                eprintln!("[{started}/{total}] {}", recording.id);
                last_line = Instant::now();
            }
        }
        Progress::Failed(recording, cause) => {
            bar.suspend(|| {
                eprintln!(
                    "{}",
                    printable(&format!(
                        "failed {} of {}: {cause}",
                        recording.id,
                        recording.source.display()
                    ))
                )
            });
        }
        Progress::Remark(remark) => bar.suspend(|| eprintln!("{}", printable(&remark))),
    });
    bar.finish_and_clear();
    Ok(summary?)
}
