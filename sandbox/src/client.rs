//! Starts a supervisor process, and sends it a program's requests.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use crate::protocol::{self, Message, Reply, Request};
use crate::startup::{SUPERVISE, would_rerun_main};
use crate::{Caller, Config, Event, Miss, Survey};

/// A failure of the sandbox itself. A speculation that cannot be used is a [`Miss`] instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    #[error("cannot reach the sandbox's supervisor: {0}")]
    Unreachable(#[from] io::Error),
}

/// Proof that a speculation passed verification. [`Sandbox::commit`] consumes the proof. A real
/// command or another verification before the commit makes it invalid.
#[must_use]
#[derive(Debug)]
pub struct Verified {
    id: u64,
}

/// A contained workspace in which commands run natively or early. When the sandbox is dropped or
/// the program dies, all its processes and mounts end and its scratch folder is removed.
pub struct Sandbox {
    supervisor: Child,
    replies: Receiver<Reply>,
}

impl Sandbox {
    /// Starts a sandbox. `on_event` is called on another thread. If a crash interrupted a commit in
    /// a shared workspace, the sandbox first recovers it, and says on stderr what it did.
    ///
    /// This fails on systems other than Linux. It also fails if [`Config::supervisor`] is the
    /// running program, and that program has not called
    /// [`supervise_if_asked`](crate::supervise_if_asked).
    pub fn start(config: Config, on_event: impl Fn(Event) + Send + 'static) -> Result<Self, Error> {
        if !cfg!(target_os = "linux") {
            return Err(Error::Failed("the sandbox needs Linux".into()));
        }
        if would_rerun_main(&config.supervisor) {
            return Err(Error::Failed(CANNOT_SUPERVISE.into()));
        }
        let mut supervisor = Command::new(&config.supervisor)
            .arg(SUPERVISE)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Its own process group keeps Ctrl-C from the supervisor, which has to survive and
            // clean up when its stdin closes.
            .process_group(0)
            .spawn()?;
        let stdout = supervisor.stdout.take().expect("stdout is piped");
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || forward_messages(stdout, &sender, on_event));
        let sandbox = Self { supervisor, replies };
        sandbox.ask(&Request::Start(Box::new(config)))?;
        Ok(sandbox)
    }

    /// Runs a command natively, and reports [`Event::Ran`]. Only one such command runs at a time.
    /// `ahead` says that no model latency separated the command from the step before.
    pub fn run(&self, command: &str, ahead: bool) -> Result<(), Error> {
        self.send(&Request::Run { command: command.into(), ahead })
    }

    /// Runs a command on a fork, and reports [`Event::Speculated`]. The fork shows the writes of
    /// those `parents` that are finished and neither committed nor discarded. List them oldest
    /// first.
    pub fn speculate(&self, id: u64, command: &str, parents: &[u64]) -> Result<(), Error> {
        let (command, parents) = (command.into(), parents.into());
        self.send(&Request::Speculate { id, command, parents, caller: None })
    }

    /// Works like [`Sandbox::speculate`], but starts the command as `caller` would start it.
    pub fn speculate_for(
        &self,
        caller: Caller,
        id: u64,
        command: &str,
        parents: &[u64],
    ) -> Result<(), Error> {
        let (command, parents) = (command.into(), parents.into());
        self.send(&Request::Speculate { id, command, parents, caller: Some(caller) })
    }

    /// Says that a real command has run outside the sandbox, and may have written anywhere.
    pub fn note_outside_step(&self) -> Result<(), Error> {
        self.send(&Request::NoteOutsideStep)
    }

    /// Raises a running speculation's priority above the others' while the actor waits for no
    /// command.
    pub fn favour(&self, id: u64) -> Result<(), Error> {
        self.send(&Request::Favour(id))
    }

    /// Gives a running speculation a real command's priority, and lifts its resource limits.
    pub fn promote(&self, id: u64) -> Result<(), Error> {
        self.send(&Request::Promote(id))
    }

    /// Says that the finished speculation `writer` will probably be committed before `id`, whose
    /// fork lacks its writes. If those would make `id` stale, the miss is returned, or reported as
    /// soon as a running `id` meets them. This is only a hint, and permits nothing.
    pub fn foresee(&self, id: u64, writer: u64) -> Result<Result<(), Miss>, Error> {
        self.ask_verdict(&Request::Foresee { id, writer })
    }

    /// Stops a speculation if it is running, and drops its writes.
    pub fn discard(&self, id: u64) -> Result<(), Error> {
        self.send(&Request::Discard(id))
    }

    /// Checks whether a finished speculation's dependencies hold now. The answer is only a hint,
    /// and does not permit a commit.
    pub fn check(&self, id: u64) -> Result<Result<(), Miss>, Error> {
        self.ask_verdict(&Request::Check(id))
    }

    /// Checks that none of the texts occurs in a file that a finished speculation read, ran or
    /// wrote. The evidence of a miss is that file.
    pub fn check_unmentioned(
        &self,
        id: u64,
        texts: Vec<String>,
    ) -> Result<Result<(), Miss>, Error> {
        self.ask_verdict(&Request::CheckUnmentioned { id, texts })
    }

    /// Checks that a finished speculation may be committed now, and returns the proof.
    pub fn verify(&self, id: u64) -> Result<Result<Verified, Miss>, Error> {
        Ok(self.ask_verdict(&Request::Verify(id))?.map(|()| Verified { id }))
    }

    /// Applies a speculation's writes. After a miss, nothing has changed. `ahead` means the same as
    /// in [`Sandbox::run`].
    pub fn commit(&self, verified: Verified, ahead: bool) -> Result<Result<(), Miss>, Error> {
        self.ask_verdict(&Request::Commit { id: verified.id, ahead })
    }

    /// Whether any process of a native command is alive, including one in the background.
    pub fn has_processes(&self) -> Result<bool, Error> {
        Ok(matches!(self.ask(&Request::HasProcesses)?, Reply::HasProcesses(true)))
    }

    /// Returns the CPU time of all speculations so far, and of their tracing. Their processes are
    /// sampled, so the last few hundredths of a second of each are missing.
    pub fn cpu_time(&self) -> Result<Duration, Error> {
        match self.ask(&Request::CpuTime)? {
            Reply::CpuTime(time) => Ok(time),
            other => {
                Err(Error::Failed(format!("the supervisor answered {other:?} about CPU time")))
            }
        }
    }

    /// Reports how the writable folders differ from what the first survey found. The files that
    /// differ are copied into the folder `copies`, which several sandboxes may share.
    pub fn survey(&self, copies: &Path) -> Result<Survey, Error> {
        match self.ask(&Request::Survey { copies: std::path::absolute(copies)? })? {
            Reply::Survey(survey) => Ok(survey),
            other => Err(Error::Failed(format!("the supervisor answered {other:?} to a survey"))),
        }
    }

    /// Applies a [`Survey::snapshot`]. No command may have run in this sandbox yet, and it must
    /// have started from the same files as the one that took the snapshot.
    pub fn restore(&self, snapshot: &Path) -> Result<(), Error> {
        self.ask(&Request::Restore(snapshot.into())).map(drop)
    }

    /// Copies the workspace to a path that does not exist yet.
    pub fn export(&self, to: &Path) -> Result<(), Error> {
        self.ask(&Request::Export(std::path::absolute(to)?)).map(drop)
    }

    pub fn supervisor_pid(&self) -> u32 {
        self.supervisor.id()
    }

    fn send(&self, request: &Request) -> Result<(), Error> {
        Ok(protocol::send(self.supervisor.stdin.as_ref().expect("stdin is piped"), request)?)
    }

    fn ask(&self, request: &Request) -> Result<Reply, Error> {
        self.send(request)?;
        match self.replies.recv() {
            Ok(Reply::Failed(cause)) => Err(Error::Failed(cause)),
            Ok(reply) => Ok(reply),
            Err(_) => Err(Error::Failed(DIED.into())),
        }
    }

    fn ask_verdict(&self, request: &Request) -> Result<Result<(), Miss>, Error> {
        match self.ask(request)? {
            Reply::Missed(miss) => Ok(Err(miss)),
            _ => Ok(Ok(())),
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes stdin first, which is the signal to clean up.
        let _ = self.supervisor.wait();
    }
}

const CANNOT_SUPERVISE: &str = "this program cannot act as the sandbox's supervisor: call \
    `runahead_sandbox::supervise_if_asked()` first in `main`, or set `Config::supervisor`";

const DIED: &str = "the sandbox's supervisor died";

fn forward_messages(stdout: ChildStdout, replies: &Sender<Reply>, on_event: impl Fn(Event)) {
    for line in BufReader::new(stdout).lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Message::Event(event)) => on_event(event),
            Ok(Message::Reply(reply)) => drop(replies.send(reply)),
            Err(_) => break,
        }
    }
    on_event(Event::Failed(DIED.into()));
}
