//! Defines the JSON lines that a `Sandbox` and its supervisor exchange. Both ends come from one
//! build, so the protocol has no version.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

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
    Foresee { id: u64, writer: u64 },
    Discard(u64),
    Check(u64),
    CheckUnmentioned { id: u64, texts: Vec<String> },
    Verify(u64),
    Commit { id: u64, ahead: bool },
    HasProcesses,
    CpuTime,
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
    CpuTime(Duration),
    Survey(Survey),
    Failed(String),
}

/// Something that a sandbox reports as soon as it happens.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// A native command has ended.
    Ran(Output),
    /// The speculation with this id has ended.
    Speculated(u64, Result<Finished, Miss>),
    /// The supervisor cannot go on.
    Failed(String),
}

/// What a command printed, and how it ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// The command's stdout and stderr, in the order in which they reached one pipe, as lossy
    /// UTF-8.
    pub text: String,
    /// The command's stderr, if the caller keeps the streams apart. `text` then holds only stdout.
    pub errors: String,
    /// The exit code is 128 + N after signal N, and 124 after a time-out.
    pub exit_code: i32,
}

impl Output {
    pub(crate) fn new(bytes: &[u8], exit_code: i32) -> Self {
        Self { text: String::from_utf8_lossy(bytes).into_owned(), errors: String::new(), exit_code }
    }
}

/// A speculation that ran to its end, and can now be verified.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finished {
    pub output: Output,
    /// The parents whose writes the speculation saw.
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
