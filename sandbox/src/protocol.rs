//! The JSON lines between a `Sandbox` and its supervisor. Both ends are one build, so no version.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Caller, Config, Miss, Survey};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Start(Box<Config>),
    Run { command: String, ahead: bool },
    Speculate { id: u64, command: String, parents: Vec<u64>, caller: Option<Caller> },
    NoteOutsideStep,
    Favour(u64),
    Promote(u64),
    Discard(u64),
    Check(u64),
    Verify(u64),
    Commit { id: u64, ahead: bool },
    HasProcesses,
    Survey { copies: PathBuf },
    Restore(PathBuf),
    Export(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Event(Event),
    Reply(Reply),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    Missed(Miss),
    HasProcesses(bool),
    Survey(Survey),
    Failed(String),
}

/// What a sandbox reports when it happens.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Ran(Output),
    Speculated(u64, Result<Finished, Miss>),
    /// The supervisor cannot go on.
    Failed(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// stdout and stderr as they came down one pipe, as lossy UTF-8.
    pub text: String,
    /// stderr alone, and `text` stdout alone, for a caller that keeps them apart.
    pub errors: String,
    /// 128 + N for signal N, and 124 for a time-out.
    pub exit_code: i32,
}

impl Output {
    pub(crate) fn new(bytes: &[u8], exit_code: i32) -> Self {
        Self { text: String::from_utf8_lossy(bytes).into_owned(), errors: String::new(), exit_code }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finished {
    pub output: Output,
    /// The parents whose writes it saw.
    pub read_from: Vec<u64>,
    pub wrote: bool,
}

/// Writes a whole line at once, so that threads' messages do not mix.
pub(crate) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)?;
    to.flush()
}
