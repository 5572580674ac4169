//! One process of a drafter program, which answers each line with a line.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use runahead_runtime::Interrupt;
use runahead_trajectory::{Call, Observation};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;

const LINE_LIMIT: u64 = 16 << 20;

pub(super) struct Process {
    child: Child,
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
    /// It is dead, or its next line may answer an earlier request, so it must be replaced.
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
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child =
            shell.spawn().map_err(|error| Fault::Broken(format!("it cannot start: {error}")))?;
        let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both are piped")
        };
        let ((requests, outgoing), (incoming, replies)) =
            (mpsc::channel::<Arc<str>>(), mpsc::channel());
        thread::spawn(move || {
            outgoing
                .into_iter()
                .try_for_each(|request| stdin.write_all(format!("{request}\n").as_bytes()))
        });
        thread::spawn(move || {
            let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
            while stdout
                .by_ref()
                .take(LINE_LIMIT)
                .read_until(b'\n', &mut line)
                .is_ok_and(|length| length > 0)
            {
                let _ = incoming.send(serde_json::from_slice(&std::mem::take(&mut line)));
            }
        });
        Ok(Self { child, requests, replies, interrupt })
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

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
