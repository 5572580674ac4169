//! Tries whether a command could be served early, without committing anything.

use std::path::Path;
use std::sync::mpsc;

use runahead_runtime::Failure;
use runahead_sandbox::{Caller, Config, Error, Event, Miss, Sandbox, Workspace};

use crate::account::Refusal;
use crate::inherited;

/// Returns the settings of a sandbox that shows the host's own files.
pub(crate) fn on_host(workspace: &Path) -> Config {
    let mut config = Config::new(Workspace::OnHost(workspace.into()));
    config.mount_point = workspace.into();
    config.variables.extend(std::env::var("HOME").map(|home| ("HOME".into(), home)));
    config
}

/// Runs a command as a guess in `workspace`, whose path is canonical. Returns its exit status if it
/// could be served.
pub fn try_command(command: &str, workspace: &Path) -> Result<Result<i32, Refusal>, Failure> {
    let (sender, events) = mpsc::channel();
    let report = move |event| drop(sender.send(event));
    let sandbox = Sandbox::start(on_host(workspace), report).map_err(Failure::new)?;
    let caller = inherited::caller_without_streams(workspace.into());
    let caller = caller.ok_or(Failure::new("a variable or the directory is not valid UTF-8"))?;
    let attempt = || -> Result<_, Error> {
        // Agents start their commands without a terminal.
        sandbox.speculate_for(Caller { has_terminal: false, ..caller }, 1, command, &[])?;
        sandbox.promote(1)?;
        Ok(match events.recv() {
            Ok(Event::Speculated(_, Ok(end))) => sandbox.verify(1)?.map(|_| end.output.exit_code),
            Ok(Event::Speculated(_, Err(miss))) => Err(miss),
            other => return Err(Error::Failed(format!("the sandbox has failed: {other:?}"))),
        })
    };
    Ok(attempt().map_err(Failure::new)?.map_err(|Miss { reason, evidence, .. }| Refusal {
        command: command.into(),
        reason: reason.name().into(),
        evidence,
    }))
}
