//! Builds the scripted turns that the tests of each part use, and tests the parts together.

use runahead_trajectory::{Action, Observation, Speaker, Trajectory};
use serde_json::json;

use super::examples::{Example, examples};
use super::tokens::{Key, calls_key};
use super::*;

pub(super) fn user(text: &str) -> Turn {
    Turn { speaker: Speaker::User, text: text.into(), ..Turn::default() }
}

fn turn_of(calls: impl IntoIterator<Item = Call>, result: &str) -> Turn {
    let result = Observation { content: result.into(), exit_code: None };
    let actions = calls.into_iter().map(|call| Action::new(call, Some(result.clone())));
    Turn { actions: actions.collect(), ..Turn::default() }
}

/// Makes a turn that calls a tool without arguments.
pub(super) fn step(tool: &str, result: &str) -> Turn {
    turn_of([Call::new(tool, json!({}))], result)
}

pub(super) fn shell(command: &str, result: &str) -> Turn {
    turn_of([Call::bash(command)], result)
}

/// Makes a turn with one call for each id.
pub(super) fn fetch(ids: &[&str]) -> Turn {
    turn_of(ids.iter().map(|id| Call::new("fetch", json!({ "id": id }))), "")
}

pub(super) fn calls(turn: &Turn) -> Vec<Call> {
    turn.calls().cloned().collect()
}

/// Returns the key of the turn that [`step`] makes for a tool.
pub(super) fn id(tool: &str) -> Key {
    calls_key(Speaker::Actor, step(tool, "").calls())
}

pub(super) fn history(turns: impl IntoIterator<Item = Turn>) -> History {
    let mut history = History::new(Some("model"));
    turns.into_iter().for_each(|turn| history.push(Digest::new(turn.into()).into()));
    history
}

pub(super) fn trajectory(turns: Vec<Turn>) -> Trajectory {
    Trajectory { turns, model: Some("model".into()), ..Trajectory::default() }
}

/// Puts each trajectory in a group of its own.
pub(super) fn training_runs(trajectories: &[Trajectory]) -> Vec<TrainingRun<'_>> {
    let run = |(number, trajectory)| TrainingRun { trajectory, group: format!("{number:03}") };
    trajectories.iter().enumerate().map(run).collect()
}

pub(super) fn examples_of(runs: impl IntoIterator<Item = Vec<Turn>>) -> Vec<Example> {
    examples(&training_runs(&Vec::from_iter(runs.into_iter().map(trajectory))), 0)
}

fn trained(runs: impl IntoIterator<Item = Vec<Turn>>) -> Learned {
    let trajectories = Vec::from_iter(runs.into_iter().map(trajectory));
    Learned::new(Model::train(&training_runs(&trajectories), &Source::DEFAULT).into(), None)
}

#[test]
fn the_model_guesses_a_call_about_an_unseen_value() {
    let run = |id: &str| vec![user(&format!("my number is {id}")), fetch(&[id])];
    let drafter = trained((10..22).map(|number| run(&format!("AB{number}"))));
    let (guess, chance) = &drafter.model.rank(&history([user("my number is ZZ99")]))[0];
    assert_eq!(*guess, calls(&fetch(&["ZZ99"])));
    assert!((0.8..1.0).contains(chance), "{chance}");
}

#[test]
fn a_guessed_turn_does_not_enter_the_committed_history() {
    let mut drafter = trained([]);
    assert_eq!(drafter.after(&[step("probe", "").into()]).turns.len(), 1);
    assert!(drafter.history.turns.is_empty());
}

#[test]
fn the_runs_own_prose_soon_outweighs_the_silence_of_training() {
    let model = trained([vec![step("probe", ""); 9]]).model;
    let spoken = Turn { text: "Let me see.".into(), ..step("probe", "") };
    assert!((model.silence(&history([])) - 0.95).abs() < 1e-9);
    assert!((model.silence(&history(vec![spoken; 3])) - 0.475).abs() < 1e-9);
    assert_eq!(model.no_reasoning(&history([])), None);
}
