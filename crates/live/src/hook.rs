//! The user's command that sees each turn, and may add to or replace its results.

use std::process::Stdio;
use std::time::Duration;

use runahead_environments::harmless_variables;
use runahead_trajectory::Turn;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Amendments {
    /// By position. `None` leaves a result as it is.
    pub(crate) results: Vec<Option<String>>,
    /// It follows the results, in the user's name.
    pub(crate) message: Option<String>,
}

pub(crate) async fn run(command: &str, number: usize, turn: &Turn) -> Result<Amendments, String> {
    let results = Vec::from_iter(turn.actions.iter().map(|action| &action.result));
    let calls = Vec::from_iter(turn.calls());
    let input =
        json!({"format": 1, "turn": number, "text": turn.text, "calls": calls, "results": results});
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).env_clear().envs(harmless_variables()).kill_on_drop(true);
    let mut child =
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(|it| it.to_string())?;
    let mut stdin = child.stdin.take().expect("it is piped");
    // A hook need not read its input, and may write before it has.
    tokio::spawn(async move { stdin.write_all(format!("{input}\n").as_bytes()).await });
    let output = tokio::time::timeout(TIME_LIMIT, child.wait_with_output()).await;
    let output =
        output.map_err(|_| format!("it took over {TIME_LIMIT:?}"))?.map_err(|it| it.to_string())?;
    if !output.status.success() {
        return Err(output.status.to_string());
    }
    if output.stdout.trim_ascii().is_empty() {
        return Ok(Amendments::default());
    }
    match serde_json::from_slice::<Amendments>(&output.stdout) {
        Ok(it) if it.results.len() > calls.len() => {
            Err("it gave more results than the turn has".into())
        }
        parsed => parsed.map_err(|error| format!("its output is malformed: {error}")),
    }
}
