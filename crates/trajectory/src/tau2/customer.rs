//! Finds the customer that a task is about. Tasks of one customer share ids, so folds must not
//! split them.

use std::sync::LazyLock;

use regex::Regex;

use super::Task;
use crate::{Action, Trajectory};

/// Retail and airline ids look like `ada_byron_1815`. Payment ids have more digits.
static USER_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b[a-z]+_[a-z]+_[0-9]{3,4}\b").expect("a valid pattern"));

/// Telecom tasks know their customer by phone number alone.
static PHONE_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b[0-9]{3}-[0-9]{3}-[0-9]{4}\b").expect("a valid pattern"));

pub(super) fn named_by_task(task: &Task) -> Option<String> {
    let instructions = &task.user_scenario["instructions"];
    let known = instructions["known_info"].as_str().or(instructions.as_str()).unwrap_or_default();
    let mut expected_calls = task.evaluation_criteria["actions"].as_array().into_iter().flatten();
    let find = |pattern: &Regex| Some(pattern.find(known)?.as_str());
    find(&USER_ID)
        .or_else(|| expected_calls.find_map(|call| call["arguments"]["user_id"].as_str()))
        .or_else(|| find(&PHONE_NUMBER))
        .map(str::to_owned)
}

pub(super) fn named_by_calls(run: &Trajectory) -> Option<String> {
    run.turns.iter().flat_map(|turn| &turn.actions).find_map(named_by_action).map(str::to_owned)
}

/// Returns the customer that a successful call names. A failed call may hold an id that the model
/// made up.
fn named_by_action(action: &Action) -> Option<&str> {
    let result = action.result.as_ref().filter(|result| result.exit_code.is_none())?;
    match action.call.name() {
        name if name.starts_with("find_user_id") => Some(&result.content),
        "get_customer_by_phone" => action.call.arguments()["phone_number"].as_str(),
        _ => action.call.arguments()["user_id"].as_str(),
    }
}
