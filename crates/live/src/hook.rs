//! Runs the hook, which is a command of the user's that sees each turn and may add to or replace
//! its results.

use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use runahead_environments::shell_without_secrets;
use runahead_trajectory::Turn;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Amendments {
    /// Each text replaces the result at its position. `None` leaves a result as it is.
    pub(crate) results: Vec<Option<String>>,
    /// This message follows the results, in the user's name.
    pub(crate) message: Option<String>,
}

pub(crate) async fn run(command: &str, number: usize, turn: &Turn) -> Result<Amendments, String> {
    let results = Vec::from_iter(turn.actions.iter().map(|action| &action.result));
    let calls = Vec::from_iter(turn.calls());
    let input =
        json!({"format": 1, "turn": number, "text": turn.text, "calls": calls, "results": results});
    let output =
        execute(command, &format!("{input}\n")).await.map_err(|error| error.to_string())?;
    if output.trim_ascii().is_empty() {
        return Ok(Amendments::default());
    }
    match serde_json::from_slice::<Amendments>(&output) {
        Ok(amendments) if amendments.results.len() > calls.len() => {
            Err("it gave more results than the turn has".into())
        }
        parsed => parsed.map_err(|error| format!("its output is malformed: {error}")),
    }
}

/// Runs the hook with files in place of pipes, so that a daemon that it starts holds nothing up.
async fn execute(command: &str, input: &str) -> io::Result<Vec<u8>> {
    let (stdin, mut stdout) = (tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all_at(input.as_bytes(), 0)?;
    let mut shell = Command::from(shell_without_secrets(command));
    let mut child = shell.process_group(0).stdin(stdin).stdout(stdout.try_clone()?).spawn()?;
    let mut guard = KillOnDrop { group: child.id().and_then(|id| Pid::from_raw(id as i32)) };
    let status = tokio::time::timeout(TIME_LIMIT, child.wait()).await??;
    guard.group = None;
    if !status.success() {
        return Err(io::Error::other(status.to_string()));
    }
    let mut output = Vec::new();
    stdout.rewind().and_then(|()| stdout.read_to_end(&mut output)).map(|_| output)
}

/// Kills a hook that is given up on, with its children.
struct KillOnDrop {
    group: Option<Pid>,
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.group.into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
    }
}
