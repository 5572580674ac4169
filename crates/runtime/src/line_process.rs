//! Runs a program that speaks a line protocol, as a worker and an outside drafter do.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use rustix::process::{Pid, Signal, kill_process_group};

/// A child process that is killed, with its whole process group, when this value is dropped.
pub struct LineProcess {
    pub child: Child,
}

impl LineProcess {
    /// Returns the process, a sender of lines to its stdin, and its stdout. Dropping the sender
    /// closes stdin. A thread does the writing, because a program that has stopped reading would
    /// otherwise block the caller.
    pub fn start(command: &mut Command) -> io::Result<(Self, Sender<Arc<str>>, ChildStdout)> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?;
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (sender, lines) = mpsc::channel();
        let write = move |line| stdin.write_all(format!("{line}\n").as_bytes());
        std::thread::spawn(move || lines.into_iter().try_for_each(write));
        Ok((Self { child }, sender, stdout))
    }
}

impl Drop for LineProcess {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}

/// Reads lines until the pipe ends. A line of more than `limit` bytes comes in pieces.
pub fn lines_of(pipe: impl Read, limit: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut pipe = BufReader::new(pipe);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let length = pipe.by_ref().take(limit).read_until(b'\n', &mut line).ok()?;
        (length > 0).then_some(line)
    })
}
