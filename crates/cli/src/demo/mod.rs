//! `runahead demo`: the main job on scripted examples, with real commands in a real workspace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use runahead_analysis::{Record, Summary};
use runahead_drafters::Recipe;
use runahead_engine::{Event, Timed};
use runahead_environments::{Diagnosis, diagnose};
use runahead_replay::{Corpus, RunFolder, recount};
use runahead_trajectory::{Action, Call, Trajectory, Turn};
use serde::Deserialize;
use serde_json::json;

use crate::text::say;
use crate::{Status, doctor, replay, table};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Keep the run folder here; the macro example's goes into its folder `macro`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Examples {
    files: BTreeMap<String, String>,
    examples: Vec<Example>,
    r#macro: Example,
}

#[derive(Deserialize)]
struct Example {
    task: String,
    shows: String,
    turns: Vec<ExampleTurn>,
    drafts: Vec<Chain>,
}

#[derive(Deserialize)]
struct ExampleTurn {
    seconds: f64,
    #[serde(default)]
    text: String,
    command: Option<String>,
    /// Used only where the command cannot be run.
    tool_seconds: Option<f64>,
}

#[derive(Deserialize)]
struct Chain {
    turn: usize,
    commands: Vec<String>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let Examples { files, examples, r#macro } =
        serde_json::from_str(include_str!("examples.json"))?;
    let (workspace, spare) = (tempfile::tempdir()?, tempfile::tempdir()?);
    files.iter().try_for_each(|(name, text)| std::fs::write(workspace.path().join(name), text))?;
    let out = arguments.out.as_deref().unwrap_or(spare.path());
    say(
        "These trajectories and guesses are scripted, to show how runahead works. They measure no agent.",
    );
    let workspace = match diagnose() {
        Diagnosis::Sound => Some(workspace.path()),
        Diagnosis::SerialOnly(cause) | Diagnosis::Uncontained(cause) => {
            say(format_args!(
                "This machine allows no sandbox ({cause}), so no command is run.\n{}",
                doctor::remedy()
            ));
            None
        }
    };
    let exact = show(&examples, &["--actor-slots", "4"], workspace, out)?;
    say(format_args!("\n{}", table::closing(&exact)));
    let with_macro = show(&[r#macro], &["--fidelity", "macro"], workspace, &out.join("macro"))?;
    say("  That is --fidelity macro, which can change a trajectory. The default, exact, cannot.");
    if arguments.out.is_some() {
        say(format_args!("\nResults are in {}", out.display()));
    }
    Ok(replay::status(&exact).max(replay::status(&with_macro)))
}

/// Replays examples as `runahead replay` would with these flags, and tells what happened in each.
fn show(
    examples: &[Example],
    flags: &[&str],
    workspace: Option<&Path>,
    out: &Path,
) -> Result<Summary> {
    let shell = workspace.into_iter().flat_map(|it| {
        ["--env".as_ref(), "shell".as_ref(), "--workspace".as_ref(), it.as_os_str()]
    });
    let words =
        ["replay", "scripted", "--out", "."].iter().chain(flags).map(AsRef::as_ref).chain(shell);
    let (mut replay, mut setup) = replay::prepare(&replay::Arguments::try_parse_from(words)?)?;
    let scripts =
        examples.iter().map(|it| Ok((it.task.clone(), serde_json::from_value(it.script())?)));
    (replay.recipe, setup.drafter) =
        (Recipe::ScriptedByTask(scripts.collect::<Result<_>>()?), "scripted".into());
    replay.split.training = training();
    let mut corpus = Corpus::default();
    corpus.add("scripted".as_ref(), |each| {
        examples.iter().map(Example::trajectory).for_each(each);
        true
    })?;
    let summary = replay::execute(replay, &corpus, setup, |setup| RunFolder::create(out, setup))?;

    let mut stories: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let recount = recount(out, |line| {
        if let Record::Engine(event) = &line.record {
            stories
                .entry(line.run.clone())
                .or_default()
                .extend(tell(event, line.run.starts_with("lookahead")));
        }
    })?;
    for (example, row) in examples
        .iter()
        .filter_map(|it| Some((it, recount.rows.iter().find(|row| row.identity.task == it.task)?)))
    {
        say(format_args!("\n{}", example.shows));
        stories.get(&row.id).into_iter().flatten().for_each(say);
        say(format_args!(
            "  {:.1} s, against {:.1} s serially",
            row.measures.speculative_seconds, row.measures.serial_seconds
        ));
    }
    Ok(summary)
}

/// Scripted runs in which one command reliably follows another, so that this is mined as a macro.
fn training() -> Vec<Trajectory> {
    let run = |task: u32| {
        let action = |step| Action::new(Call::bash(&format!("echo {task} {step}")), None);
        let turn =
            |step| Turn { actions: vec![action(step)], seconds: Some(2.0), ..Turn::default() };
        Trajectory {
            task: format!("training-{task}"),
            turns: (0..12).map(turn).collect(),
            ..Trajectory::default()
        }
    };
    (0..4).map(run).collect()
}

fn tell(Timed { at, event }: &Timed, shows_lookahead: bool) -> Option<String> {
    let command = |call: &Call| call.arguments()["command"].as_str().unwrap_or_default().to_owned();
    let (what, detail) = match event {
        Event::Speculate { call, .. } => ("run early", command(call)),
        Event::Ask { turn, ahead: 1.., .. } if shows_lookahead => {
            ("lookahead", format!("turn {}", turn + 1))
        }
        Event::MacroStep { turn, .. } => {
            ("macro step", format!("turn {}, without the actor", turn + 1))
        }
        Event::Accept { call, .. } => ("accept", command(call)),
        Event::Reject { call, reason, evidence, .. } => {
            ("reject", format!("{}   ({reason}: {evidence})", command(call)))
        }
        Event::Serve { call, reason: Some(_), .. } => ("run natively", command(call)),
        _ => return None,
    };
    Some(format!("  {at:5.2} s  {what:12}  {detail}"))
}

impl Example {
    fn trajectory(&self) -> Trajectory {
        let task = self.task.clone();
        let turn = |turn: &ExampleTurn| {
            let action = |command: &String| Action {
                tool_seconds: turn.tool_seconds,
                ..Action::new(Call::bash(command), None)
            };
            Turn {
                text: turn.text.clone(),
                actions: turn.command.iter().map(action).collect(),
                seconds: Some(turn.seconds),
                ..Turn::default()
            }
        };
        Trajectory {
            task,
            model: Some("scripted".into()),
            turns: self.turns.iter().map(turn).collect(),
            ..Trajectory::default()
        }
    }

    fn script(&self) -> serde_json::Value {
        let calls = |chain: &Chain| {
            Vec::from_iter(chain.commands.iter().map(|command| Call::bash(command)))
        };
        self.drafts.iter().map(|chain| json!({"turn": chain.turn, "calls": calls(chain)})).collect()
    }
}
