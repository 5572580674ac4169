//! A drafter in any language, behind the line protocol of docs/drafters.md.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use runahead_engine::{Draft, DraftTurn, Drafter, Guess, check_interrupt};
use runahead_trajectory::{Call, Observation, Turn, to_atif};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::TrainingRun;

const PROTOCOL: u32 = 1;
const TRAINING_LIMIT: Duration = Duration::from_secs(3600);
const ANSWER_LIMIT: Duration = Duration::from_secs(30);
const LINE_LIMIT: u64 = 16 << 20;

/// One process, trained once, that serves run after run.
pub(crate) struct Process {
    pid: Pid,
    line: Mutex<Line>,
    runs_started: AtomicU64,
}

struct Line {
    child: Child,
    requests: Sender<Value>,
    replies: Receiver<Result<Reply, String>>,
    has_failed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    error: Option<String>,
    drafts: Option<Vec<Vec<ReplyTurn>>>,
    results: Option<Vec<Observation>>,
    chance: Option<f64>,
}

#[derive(Deserialize)]
struct ReplyTurn {
    calls: Vec<Call>,
    chance: Option<f64>,
    silence: Option<f64>,
}

impl Process {
    /// The command is the user's own and may need their API keys, so it gets the whole environment.
    pub(crate) fn train(command: &str, runs: &[TrainingRun<'_>]) -> Result<Self, String> {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child =
            shell.spawn().map_err(|error| format!("cannot start the drafter: {error}"))?;
        let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both are piped")
        };
        let ((requests, outgoing), (incoming, replies)) =
            (mpsc::channel::<Value>(), mpsc::channel());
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
                let reply = serde_json::from_slice(&std::mem::take(&mut line));
                let _ = incoming
                    .send(reply.map_err(|error| format!("its reply is malformed: {error}")));
            }
        });
        let (pid, line) =
            (Pid::from_child(&child), Line { child, requests, replies, has_failed: false });
        let process = Self { pid, line: line.into(), runs_started: AtomicU64::new(0) };
        let runs: Vec<_> = runs.iter().map(|run| to_atif(run.trajectory)).collect();
        let mut line = process.line.lock().expect("no holder panics");
        let trained =
            line.ask(json!({"op": "train", "protocol": PROTOCOL, "runs": runs}), TRAINING_LIMIT);
        drop(line);
        trained
            .map(|_| process)
            .map_err(|cause| format!("the drafter `{command}` failed to train: {cause}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(self.pid, Signal::KILL);
        let _ = self.line.get_mut().map(|line| line.child.wait());
    }
}

impl Line {
    fn ask(&mut self, request: Value, limit: Duration) -> Result<Reply, String> {
        let is_for_drafts = request["op"] == "draft";
        let (_, asked) = (self.requests.send(request), Instant::now());
        loop {
            match self.replies.recv_timeout(Duration::from_millis(50)) {
                Ok(Ok(Reply { error: Some(cause), .. }) | Err(cause)) => return Err(cause),
                Ok(Ok(reply)) if is_for_drafts && reply.drafts.is_none() => {
                    return Err("its reply to a draft request has no `drafts`".into());
                }
                Ok(Ok(reply)) => return Ok(reply),
                Err(RecvTimeoutError::Disconnected) => return Err("it exited".into()),
                Err(_) if asked.elapsed() > limit => {
                    return Err(format!("it did not answer within {limit:?}"));
                }
                Err(_) => check_interrupt().map_err(|it| it.to_string())?,
            }
        }
    }
}

pub(crate) struct Outside {
    process: Arc<Process>,
    run: u64,
    /// It goes out with the first request, on the drafter's own thread.
    start: Option<Value>,
}

impl Outside {
    pub(crate) fn new(process: Arc<Process>, actor: Option<&str>) -> Self {
        let run = process.runs_started.fetch_add(1, Ordering::Relaxed) + 1;
        Self { process, run, start: Some(json!({"op": "start", "model": actor})) }
    }

    /// A drafter that has failed guesses nothing more, and the runs go on without it.
    fn ask(&mut self, request: Value) -> Reply {
        let mut line = self.process.line.lock().expect("no holder panics");
        // A slow drafter's questions may outlast their run, and must not mix with the next one's.
        if line.has_failed || self.process.runs_started.load(Ordering::Relaxed) != self.run {
            return Reply::default();
        }
        let started =
            self.start.take().map_or(Ok(Reply::default()), |start| line.ask(start, ANSWER_LIMIT));
        started.and_then(|_| line.ask(request, ANSWER_LIMIT)).unwrap_or_else(|cause| {
            line.has_failed = true;
            eprintln!("warning: the drafter makes no more guesses: {}", cause.escape_debug());
            Reply::default()
        })
    }
}

impl Drafter for Outside {
    fn commit(&mut self, turn: &Arc<Turn>) {
        self.ask(json!({"op": "commit", "turn": spelt(turn)}));
    }

    fn draft(&mut self, ahead: &[Arc<Turn>]) -> Vec<Draft> {
        let drafts = self
            .ask(json!({"op": "draft", "ahead": Vec::from_iter(ahead.iter().map(spelt))}))
            .drafts
            .unwrap_or_default();
        let draft = |(rank, turns): (usize, Vec<ReplyTurn>)| {
            let turn = |(depth, turn): (usize, ReplyTurn)| {
                let unstated = if depth == 0 { 0.6 / (rank + 1).pow(2) as f64 } else { 0.6 };
                let mut draft = DraftTurn::new(turn.calls, turn.chance.unwrap_or(unstated));
                draft.silence = turn.silence.unwrap_or(1.0);
                draft
            };
            Draft::new(turns.into_iter().take(64).enumerate().map(turn).collect())
        };
        drafts.into_iter().take(64).enumerate().map(draft).collect()
    }

    fn guess(&mut self, ahead: &[Arc<Turn>], calls: &[Call]) -> Option<Guess> {
        let reply = self.ask(json!({"op": "guess", "ahead": Vec::from_iter(ahead.iter().map(spelt)), "calls": calls}));
        Some(Guess { results: reply.results?, chance: reply.chance.unwrap_or(0.5) })
    }
}

fn spelt(turn: &Arc<Turn>) -> Value {
    let results: Vec<_> = turn.actions.iter().map(|action| &action.result).collect();
    json!({"speaker": turn.speaker, "text": turn.text, "calls": Vec::from_iter(turn.calls()), "results": results})
}
