//! Defines the JSON lines that a client and the service exchange.
//!
//! A command must never take effect twice, whichever side dies. So the service commits only after
//! [`Take`], and a client that has sent it runs the command only if it is then told [`Reply::Run`].

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use runahead_sandbox::{Caller, Output};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A client of another version runs its commands itself.
pub(crate) const FORMAT: u32 = 2;

/// Either side waits this long for an answer that takes no work.
const TIMEOUT: Duration = Duration::from_secs(2);

/// This limit exceeds the largest output of a speculation, even if every byte of that is escaped.
const LONGEST_LINE: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) format: u32,
    pub(crate) command: String,
    /// The caller is absent if no speculation can be started as this client would start it.
    pub(crate) caller: Option<Caller>,
    /// If the client stands in for one program of a line that was split, these are its words.
    pub(crate) part: Option<Vec<String>>,
    /// If a shell that is running already will evaluate the line, this is its process.
    pub(crate) shell: Option<i32>,
}

/// A program of a line, with the position of its name.
#[derive(Serialize, Deserialize)]
pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) start: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    /// Nothing has been committed, and nothing will be.
    Run,
    /// The shell is to run the line, with a client in the place of each of these programs.
    Split(Vec<Program>),
    /// A speculation may serve, and is running or being verified.
    Wait,
    Offer(Output),
    /// The offer's writes are in place.
    Done,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Take;

pub(crate) struct Channel(BufReader<UnixStream>);

impl Channel {
    pub(crate) fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub(crate) fn wait_without_limit(&self) -> io::Result<()> {
        self.0.get_ref().set_read_timeout(None)
    }

    pub(crate) fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line)
    }

    pub(crate) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        self.0.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }
}
