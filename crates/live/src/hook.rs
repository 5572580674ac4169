//! The user's command that sees each turn, and may add to or replace its results.

use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use runahead_environments::harmless_variables;
use runahead_trajectory::Turn;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::json;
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
    let output = execute(command, &format!("{input}\n")).await.map_err(|it| it.to_string())?;
    if output.trim_ascii().is_empty() {
        return Ok(Amendments::default());
    }
    match serde_json::from_slice::<Amendments>(&output) {
        Ok(it) if it.results.len() > calls.len() => {
            Err("it gave more results than the turn has".into())
        }
        parsed => parsed.map_err(|error| format!("its output is malformed: {error}")),
    }
}

/// Files, and not pipes, so that a daemon that the hook starts holds nothing up.
async fn execute(command: &str, input: &str) -> io::Result<Vec<u8>> {
    let (stdin, mut stdout) = (tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all_at(input.as_bytes(), 0)?;
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).env_clear().envs(harmless_variables()).process_group(0);
    let mut child = shell.stdin(stdin).stdout(stdout.try_clone()?).spawn()?;
    let mut group = Unfinished(child.id().and_then(|it| Pid::from_raw(it as i32)));
    let status = tokio::time::timeout(TIME_LIMIT, child.wait()).await??;
    group.0 = None;
    if !status.success() {
        return Err(io::Error::other(status.to_string()));
    }
    let mut output = Vec::new();
    stdout.rewind().and_then(|()| stdout.read_to_end(&mut output)).map(|_| output)
}

/// Kills a hook that is given up on, with its children.
struct Unfinished(Option<Pid>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
    }
}
