//! Finds out what this machine allows, by trying it.

use std::sync::mpsc;

use runahead_sandbox::{Config, Event, Sandbox, Workspace};

/// Each failure holds its cause.
#[derive(Debug)]
pub enum Diagnosis {
    /// Commands can be contained, traced and committed.
    Sound,
    /// Commands can be contained, so they run, but only serially.
    SerialOnly(String),
    /// No recorded command may run here.
    Uncontained(String),
}

pub fn diagnose() -> Diagnosis {
    let (sender, events) = mpsc::channel();
    let sandbox = match Sandbox::start(Config::new(Workspace::Empty), move |event| {
        drop(sender.send(event))
    }) {
        Ok(sandbox) => sandbox,
        Err(error) => return Diagnosis::Uncontained(error.to_string()),
    };
    let next = |sent: Result<(), runahead_sandbox::Error>| match sent.map(|()| events.recv()) {
        Ok(Ok(Event::Ran(output))) => Ok(output.text),
        Ok(Ok(Event::Speculated(_, outcome))) => {
            outcome.map(|it| it.output.text).map_err(|miss| miss.evidence)
        }
        Ok(Ok(Event::Failed(cause))) => Err(cause),
        Ok(Err(error)) => Err(error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    if let Err(cause) = next(sandbox.run("true", false)) {
        return Diagnosis::Uncontained(cause);
    }
    let speculate = || {
        next(sandbox.speculate(1, "echo committed >probe", &[]))?;
        let verified =
            sandbox.verify(1).map_err(|error| error.to_string())?.map_err(|miss| miss.evidence)?;
        sandbox
            .commit(verified, false)
            .map_err(|error| error.to_string())?
            .map_err(|miss| miss.evidence)?;
        next(sandbox.run("echo $(<probe)", false))
    };
    match speculate() {
        Ok(text) if text == "committed\n" => Diagnosis::Sound,
        Ok(text) => Diagnosis::SerialOnly(format!("a committed file reads {text:?}")),
        Err(cause) => Diagnosis::SerialOnly(cause),
    }
}
