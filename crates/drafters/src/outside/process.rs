//! Talks to one process of a drafter program, which answers each line with a line.

use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use runahead_runtime::{Interrupt, LineProcess, lines_of};
use runahead_trajectory::{Call, Observation};
use serde::Deserialize;

const LINE_LIMIT: u64 = 16 << 20;

pub(super) struct Process {
    _process: LineProcess,
    requests: Sender<Arc<str>>,
    replies: Receiver<serde_json::Result<Reply>>,
    interrupt: Interrupt,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Reply {
    error: Option<String>,
    pub(super) drafts: Option<Vec<Vec<ReplyTurn>>>,
    pub(super) results: Option<Vec<Observation>>,
    pub(super) chance: Option<f64>,
}

#[derive(Deserialize)]
pub(super) struct ReplyTurn {
    pub(super) calls: Vec<Call>,
    pub(super) chance: Option<f64>,
    pub(super) silence: Option<f64>,
}

pub(super) enum Fault {
    /// The program answered with an error, and can be asked again.
    Refused(String),
    /// The process must be replaced, because it is dead or its next line may answer an earlier
    /// request.
    Broken(String),
}

impl Fault {
    pub(super) fn into_cause(self) -> String {
        let (Self::Refused(cause) | Self::Broken(cause)) = self;
        cause
    }
}

impl Process {
    /// The command is the user's own and may need their API keys, so it gets the whole environment.
    pub(super) fn start(command: &str, interrupt: Interrupt) -> Result<Self, Fault> {
        let (_process, requests, stdout) =
            LineProcess::start(Command::new("sh").args(["-c", command]))
                .map_err(|error| Fault::Broken(format!("it cannot start: {error}")))?;
        let (sender, replies) = mpsc::channel();
        let parsed = lines_of(stdout, LINE_LIMIT).map(|line| serde_json::from_slice(&line));
        thread::spawn(move || parsed.for_each(|reply| _ = sender.send(reply)));
        Ok(Self { _process, requests, replies, interrupt })
    }

    pub(super) fn ask(&self, request: Arc<str>, limit: Duration) -> Result<Reply, Fault> {
        let (_, asked) = (self.requests.send(request), Instant::now());
        let cause = loop {
            match self.replies.recv_timeout(Duration::from_millis(50)) {
                Ok(Ok(Reply { error: Some(cause), .. })) => return Err(Fault::Refused(cause)),
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(error)) => break format!("its reply is malformed: {error}"),
                Err(RecvTimeoutError::Disconnected) => break "it exited".into(),
                Err(_) if asked.elapsed() > limit => {
                    break format!("it did not answer within {limit:?}");
                }
                Err(_) => {
                    self.interrupt.check().map_err(|error| Fault::Broken(error.to_string()))?
                }
            }
        };
        Err(Fault::Broken(cause))
    }
}
