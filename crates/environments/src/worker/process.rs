//! A worker's process: its requests and replies, and its death or silence.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use runahead_runtime::{Failure, Interrupt};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::secrets;

/// The longest reply that is read.
const LINE_LIMIT: u64 = 256 << 20;

/// How many of the last lines of stderr go into the cause of a failure.
const LAST_WORDS: usize = 8;

const TICK: Duration = Duration::from_millis(50);

type OnReply = Box<dyn FnOnce(Result<Value, Failure>) + Send>;

pub(super) struct Process {
    child: Child,
    exchange: Arc<Mutex<Exchange>>,
    interrupt: Interrupt,
}

struct Exchange {
    /// To a thread of its own, because a worker that has stopped reading would block the writer.
    lines: Option<Sender<String>>,
    pending: BTreeMap<u64, Pending>,
    sent: u64,
    failure: Option<Failure>,
    stderr: VecDeque<String>,
}

struct Pending {
    sent_at: Instant,
    /// The state that it runs on, and whether that is to be dropped once it is answered.
    runs_on: Option<(u64, bool)>,
    on_reply: OnReply,
}

impl Process {
    pub(super) fn start(
        command: &str,
        time_limit: Duration,
        interrupt: Interrupt,
    ) -> Result<Self, Failure> {
        let mut child = Command::new("sh")
            .args(["-c", command])
            .env_clear()
            .envs(secrets::harmless_variables())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(|error| Failure::new(format!("cannot start the worker: {error}")))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all are piped")
        };
        let (lines, outgoing) = mpsc::channel::<String>();
        let exchange = Exchange {
            lines: Some(lines),
            pending: BTreeMap::new(),
            sent: 0,
            failure: None,
            stderr: VecDeque::new(),
        };
        let exchange = Arc::new(Mutex::new(exchange));

        let shared = exchange.clone();
        thread::spawn(move || {
            outgoing.into_iter().try_for_each(|line| stdin.write_all(line.as_bytes()))
        });
        thread::spawn(move || {
            for line in lines_of(stderr, 500) {
                let mut exchange = lock(&shared);
                exchange.stderr.push_back(line.trim_end().into());
                if exchange.stderr.len() > LAST_WORDS {
                    exchange.stderr.pop_front();
                }
            }
        });
        let shared = exchange.clone();
        thread::spawn(move || {
            let failed =
                lines_of(stdout, LINE_LIMIT).find_map(|line| lock(&shared).receive(&line).err());
            // Its last words may still be on their way.
            thread::sleep(TICK);
            lock(&shared).fail(&failed.unwrap_or("the worker exited".into()), Failure::Failed);
        });
        let shared = exchange.clone();
        thread::spawn(move || {
            while lock(&shared).watch(time_limit) {
                thread::sleep(TICK)
            }
        });
        Ok(Self { child, exchange, interrupt })
    }

    pub(super) fn is_sound(&self) -> bool {
        lock(&self.exchange).failure.is_none()
    }

    pub(super) fn is_busy(&self) -> bool {
        !lock(&self.exchange).pending.is_empty()
    }

    /// `on_reply` gets a failure only if the worker as a whole has failed.
    pub(super) fn send(
        &self,
        request: Value,
        on_reply: impl FnOnce(Result<Value, Failure>) + Send + 'static,
    ) {
        lock(&self.exchange).send(request, Box::new(on_reply));
    }

    pub(super) fn ask(&self, request: Value) -> Result<Value, Failure> {
        let (sender, reply) = mpsc::channel();
        self.send(request, move |outcome| drop(sender.send(outcome)));
        loop {
            match reply.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => self.interrupt.check()?,
                reply => return parse(reply.map_err(Failure::new)??),
            }
        }
    }

    /// Waits for any run on the state to be answered first, as the protocol promises.
    pub(super) fn drop_state(&self, state: u64) {
        let mut exchange = lock(&self.exchange);
        match exchange
            .pending
            .values_mut()
            .filter_map(|it| it.runs_on.as_mut())
            .find(|it| it.0 == state)
        {
            Some((_, is_dropped)) => *is_dropped = true,
            None => exchange.drop_state(state),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let was_sound = self.is_sound();
        lock(&self.exchange).fail("the worker was stopped", Failure::Failed);
        // The end of stdin asks it to leave. It gets a moment for that, and then no choice.
        let deadline = Instant::now() + if was_sound { TICK * 10 } else { Duration::ZERO };
        while Instant::now() < deadline && matches!(self.child.try_wait(), Ok(None)) {
            thread::sleep(TICK / 10);
        }
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}

impl Exchange {
    fn send(&mut self, mut request: Value, on_reply: OnReply) {
        let Some(lines) = &self.lines else {
            return on_reply(Err(self.failure.clone().expect("it has failed")));
        };
        self.sent += 1;
        request["id"] = self.sent.into();
        let _ = lines.send(format!("{request}\n"));
        let runs_on = request["state"]
            .as_u64()
            .filter(|_| request["op"] == "run")
            .map(|state| (state, false));
        self.pending.insert(self.sent, Pending { sent_at: Instant::now(), runs_on, on_reply });
    }

    fn drop_state(&mut self, state: u64) {
        self.send(json!({"op": "drop", "state": state}), Box::new(drop));
    }

    fn receive(&mut self, line: &str) -> Result<(), String> {
        let reply: Value = serde_json::from_str(line).unwrap_or_default();
        let Some(pending) = reply["id"].as_u64().and_then(|id| self.pending.remove(&id)) else {
            let start: String = line.trim_end().chars().take(200).collect();
            return Err(format!("the worker wrote a line that answers no request: {start:?}"));
        };
        (pending.on_reply)(Ok(reply));
        if let Some((state, true)) = pending.runs_on {
            self.drop_state(state);
        }
        Ok(())
    }

    /// Returns whether there is anything left to watch.
    fn watch(&mut self, time_limit: Duration) -> bool {
        if self.pending.values().next().is_some_and(|oldest| oldest.sent_at.elapsed() > time_limit)
        {
            let cause =
                format!("the worker did not answer within {time_limit:?} (see --tool-timeout)");
            self.fail(&cause, Failure::TimedOut);
        }
        self.failure.is_none()
    }

    fn fail(&mut self, cause: &str, kind: fn(String) -> Failure) {
        let last_words = self.stderr.iter().map(|line| format!("\n  | {line}"));
        let failure = self
            .failure
            .get_or_insert_with(|| kind(format!("{cause}{}", String::from_iter(last_words))));
        self.lines = None;
        for pending in std::mem::take(&mut self.pending).into_values() {
            (pending.on_reply)(Err(failure.clone()));
        }
    }
}

/// Reads a reply of the expected shape, or the error that it reports.
pub(super) fn parse<T: DeserializeOwned>(reply: Value) -> Result<T, Failure> {
    match reply.get("error") {
        Some(error) => Err(Failure::new(format!(
            "the worker reported: {}",
            error.as_str().unwrap_or("an error")
        ))),
        None => serde_json::from_value(reply)
            .map_err(|error| Failure::new(format!("the worker's reply is malformed: {error}"))),
    }
}

/// A longer line comes in pieces.
fn lines_of(pipe: impl Read, limit: u64) -> impl Iterator<Item = String> {
    let mut pipe = BufReader::new(pipe);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        pipe.by_ref().take(limit).read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
        Some(String::from_utf8_lossy(&line).into_owned())
    })
}

fn lock(exchange: &Mutex<Exchange>) -> MutexGuard<'_, Exchange> {
    exchange.lock().expect("no holder panics")
}
