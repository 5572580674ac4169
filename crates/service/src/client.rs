//! Stands in for `bash -c`. The client prints a speculation's result if the service has one, and
//! otherwise becomes the shell.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use runahead_environments::is_secret;
use runahead_sandbox::{Caller, Input, Output};
use rustix::fs::{FileType, Mode, Stat, fstat, makedev};
use rustix::process::umask;

use crate::address;
use crate::protocol::{Channel, FORMAT, Reply, Request, Take};

/// The client exits with this status after a fault of its own, as `env` and `timeout` do.
const UNKNOWN: u8 = 125;

const SIGPIPE: u8 = 13;

/// A shorter value of a secret variable would be found in commands by chance.
const SHORTEST_SECRET: usize = 8;

enum Outcome {
    Served(Output),
    /// The service vanished during a commit.
    Unknown,
}

/// `words` are those after `-c`. Returns an exit status, unless this process has become the shell.
pub fn stand_in_for(shell: &str, words: &[OsString]) -> u8 {
    match ask(shell, words) {
        Some(Outcome::Served(Output { text, errors, exit_code, .. })) => {
            let written = (io::stdout().write_all(text.as_bytes()))
                .and_then(|()| io::stdout().flush())
                .and_then(|()| io::stderr().write_all(errors.as_bytes()));
            match written {
                Ok(()) => exit_code as u8,
                Err(error) if error.kind() == ErrorKind::BrokenPipe => 128 + SIGPIPE,
                Err(error) => {
                    complain(&format!("cannot write the command's output: {error}"));
                    UNKNOWN
                }
            }
        }
        Some(Outcome::Unknown) => {
            complain("the service died while it committed this command, so it is not run again");
            UNKNOWN
        }
        None => {
            let error = Command::new(shell).arg("-c").args(words).exec();
            complain(&format!("{shell}: {error}"));
            if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
        }
    }
}

/// If stderr fails too, only the exit status is left to tell.
fn complain(cause: &str) {
    let _ = writeln!(io::stderr(), "runahead: {cause}");
}

/// Asks the service for a result. Returns `None` if nothing has been committed, so that the client
/// must run the command itself.
fn ask(shell: &str, words: &[OsString]) -> Option<Outcome> {
    let directory = std::env::current_dir().ok()?;
    let stream = address::connect(&directory)?;
    let request = request(shell, words, directory, stream.as_raw_fd())?;
    let mut channel = Channel::new(stream).ok()?;
    channel.send(&request).ok()?;
    let Reply::Wait = channel.receive().ok()? else { return None };
    channel.wait_without_limit().ok()?;
    let Reply::Offer(output) = channel.receive().ok()? else { return None };
    channel.send(&Take).ok()?;
    match channel.receive() {
        Ok(Reply::Done) => Some(Outcome::Served(output)),
        Ok(Reply::Run) => None,
        _ => Some(Outcome::Unknown),
    }
}

/// Builds the request. A command that contains a secret is withheld, because the service logs each
/// command.
fn request(shell: &str, words: &[OsString], directory: PathBuf, socket: RawFd) -> Option<Request> {
    let command = words.first()?.to_string_lossy().into_owned();
    let holds_secret = std::env::vars_os().any(|(name, value)| {
        let value = value.to_string_lossy();
        value.len() >= SHORTEST_SECRET
            && command.contains(&*value)
            && is_secret(&name.to_string_lossy(), &value)
    });
    let is_plain =
        !holds_secret && words == [&*command] && !may_use_other_descriptors(&command, socket);
    let command = if holds_secret { "# a command with a secret".into() } else { command };
    let caller = is_plain.then(|| caller(shell, directory)).flatten();
    Some(Request { format: FORMAT, command, caller })
}

/// Returns what the shell would inherit from this process, if a speculation can be given the same.
fn caller(shell: &str, directory: PathBuf) -> Option<Caller> {
    let [stdin, stdout, stderr] =
        [fstat(io::stdin()).ok()?, fstat(io::stdout()).ok()?, fstat(io::stderr()).ok()?];
    let is_file = |stream: &Stat| FileType::from_raw_mode(stream.st_mode).is_file();
    if [stdout, stderr].iter().any(|stream| kind(stream).is_none() && !is_file(stream)) {
        return None;
    }
    let text =
        |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    let mut variables: Vec<_> = std::env::vars_os().map(text).collect::<Option<_>>()?;
    // The shell works `PWD` out again. If it were given the value, it would depend on the
    // directory's mtime.
    variables.retain(|(name, value)| name != "PWD" || Path::new(value).as_os_str() != directory);
    let mask = umask(Mode::empty());
    umask(mask);
    directory.to_str()?;
    let is_pipe = |stream: &Stat| matches!(kind(stream), Some(Input::Pipe | Input::Null));
    Some(Caller {
        shell: shell.into(),
        directory,
        variables,
        umask: Some(mask.as_raw_mode()),
        limits: Caller::own_limits(),
        ignored_signals: ignored_signals()?,
        input: kind(&stdin)?,
        writes_to_pipes: is_pipe(&stdout) && is_pipe(&stderr),
        merges_errors: (stdout.st_dev, stdout.st_ino) == (stderr.st_dev, stderr.st_ino),
    })
}

fn kind(stream: &Stat) -> Option<Input> {
    match FileType::from_raw_mode(stream.st_mode) {
        FileType::Fifo => Some(Input::Pipe),
        FileType::Socket => Some(Input::Socket),
        FileType::CharacterDevice if stream.st_rdev == makedev(1, 3) => Some(Input::Null),
        _ => None,
    }
}

/// Returns the mask of ignored signals without SIGPIPE, which Rust ignores in its own process and
/// restores for the shell.
fn ignored_signals() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u64::from_str_radix(mask.trim(), 16).ok()? & !(1 << (SIGPIPE - 1)))
}

/// Returns whether the command may use an open descriptor other than the three standard streams.
/// One below 10 always counts, since any script can name it. A higher one counts only if the
/// command names it, since many programs leave those open by mistake.
fn may_use_other_descriptors(command: &str, socket: RawFd) -> bool {
    let Ok(open) = std::fs::read_dir("/proc/self/fd") else { return true };
    // The listing's own descriptor is closed before any is looked at.
    let open = Vec::from_iter(open.flatten().flat_map(|entry| entry.file_name().into_string()));
    let is_usable = |name: &&String| match name.parse() {
        Ok(fd) if fd < 3 || fd == socket => false,
        Ok(10..) => ["&", "/", "-u "].iter().any(|sign| command.contains(&format!("{sign}{name}"))),
        _ => true,
    };
    open.iter().filter(is_usable).any(|name| Path::new("/proc/self/fd").join(name).is_symlink())
}
