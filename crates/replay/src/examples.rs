//! Replays scripted examples with real commands. They show how runahead works, and measure no
//! agent.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use runahead_drafters::{DrafterKind, Script};
use runahead_method::Fidelity;
use runahead_runlog::Summary;
use runahead_runtime::{Failure, Interrupt};
use runahead_trajectory::{Action, Call, Trajectory, Turn, Warn};
use serde::Deserialize;
use serde_json::json;

use crate::{Corpus, Env, Options, Replay};

#[derive(Deserialize)]
struct File {
    files: BTreeMap<String, String>,
    examples: Vec<Example>,
    r#macro: Example,
}

#[derive(Deserialize)]
pub struct Example {
    pub task: String,
    /// This sentence says what the example shows.
    pub shows: String,
    turns: Vec<ExampleTurn>,
    drafts: Vec<Chain>,
}

#[derive(Deserialize)]
struct ExampleTurn {
    seconds: f64,
    #[serde(default)]
    text: String,
    command: Option<String>,
    /// This duration is used only where the command cannot be run.
    tool_seconds: Option<f64>,
}

#[derive(Deserialize)]
struct Chain {
    turn: usize,
    commands: Vec<String>,
}

/// Replays the examples of a fidelity, `exact` or `macro`, into the run folder `out`.
pub fn replay(
    fidelity: Fidelity,
    can_run_commands: bool,
    out: &Path,
    interrupt: &Interrupt,
    warn: Warn<'_>,
) -> Result<(Vec<Example>, Summary), Failure> {
    let File { files, mut examples, r#macro } =
        serde_json::from_str(include_str!("examples.json")).map_err(Failure::new)?;
    let workspace = tempfile::tempdir().map_err(Failure::new)?;
    for (name, text) in files {
        std::fs::write(workspace.path().join(name), text).map_err(Failure::at(workspace.path()))?;
    }
    let mut options = Options { out: out.into(), ..Options::default() };
    options.method.fidelity = Some(fidelity);
    match fidelity {
        Fidelity::Macro => examples = vec![r#macro],
        _ => options.method.actor_slots = Some(4),
    }
    if can_run_commands {
        options.environment.env = Env::Shell;
        options.environment.workspace = Some(workspace.path().into());
    }
    let scripts: HashMap<_, _> =
        examples.iter().map(|example| (example.task.clone(), example.script())).collect();
    let mut replay = Replay::new(&options, interrupt, warn)?;
    replay.method.setup.drafter = "scripted".into();
    replay.method.recipe.drafters = vec![DrafterKind::Custom(Arc::new(move |_| {
        let scripts = scripts.clone();
        Box::new(move |run| Box::new(scripts[&run.task].clone()))
    }))];
    let mut corpus = Corpus::default();
    corpus.add("scripted".as_ref(), |each| {
        examples.iter().map(Example::trajectory).for_each(each);
        true
    })?;
    Ok((examples, replay.run_on(&corpus, training(), |_| {})?))
}

/// Returns runs in which one command reliably follows another, so that this is mined as a macro.
fn training() -> Vec<Trajectory> {
    let run = |task: u32| {
        let action = |step| Action::new(Call::bash(&format!("echo {task} {step}")), None);
        let turn =
            |step| Turn { actions: vec![action(step)], seconds: Some(2.0), ..Turn::default() };
        let turns = (0..12).map(turn).collect();
        Trajectory { task: format!("training-{task}"), turns, ..Trajectory::default() }
    };
    (0..4).map(run).collect()
}

impl Example {
    fn trajectory(&self) -> Trajectory {
        let turn = |&ExampleTurn { seconds, ref text, ref command, tool_seconds }: &ExampleTurn| {
            let action = |call| Action { tool_seconds, ..Action::new(call, None) };
            let actions = Vec::from_iter(command.as_deref().map(Call::bash).map(action));
            Turn { text: text.clone(), actions, seconds: Some(seconds), ..Turn::default() }
        };
        let (task, turns) = (self.task.clone(), self.turns.iter().map(turn).collect());
        Trajectory { task, model: Some("scripted".into()), turns, ..Trajectory::default() }
    }

    fn script(&self) -> Script {
        let chains = self.drafts.iter().map(|Chain { turn, commands }| {
            json!({"turn": turn, "calls": Vec::from_iter(commands.iter().map(|command| Call::bash(command)))})
        });
        serde_json::from_value(chains.collect()).expect("this is the form of a script")
    }
}
