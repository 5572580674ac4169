//! Text on its way in from users' files, and out to files and the terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};

/// Settings, drafts and libraries are far smaller than this.
const FILE_LIMIT: u64 = 64 << 20;

static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Reads a file and parses it. The error names the file.
pub(crate) fn read<T, E: Into<anyhow::Error>>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T> {
    let read = || {
        ensure!(path.metadata()?.len() <= FILE_LIMIT, "it is larger than {} MiB", FILE_LIMIT >> 20);
        parse(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}')).map_err(Into::into)
    };
    read().with_context(|| path.display().to_string())
}

/// Who may read a file that is written.
#[derive(Clone, Copy)]
pub(crate) enum Readers {
    /// For a file that can hold a command or what it printed.
    Owner = 0o600,
    /// Whoever the umask allows, for a file that holds only figures.
    Anyone = 0o666,
}

/// Replaces a file whole or not at all, and makes its folder. The error names the file.
pub(crate) fn write(path: &Path, text: &str, readers: Readers) -> Result<()> {
    let write = || {
        let folder = std::path::absolute(path)?.with_file_name("");
        std::fs::create_dir_all(&folder)?;
        let mode = std::os::unix::fs::PermissionsExt::from_mode(readers as u32);
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().with_context(|| path.display().to_string())
}

/// Keeps a log's or a command's control characters from acting on the terminal.
fn printable(text: &str) -> String {
    let shown = |it: char| {
        if it.is_control() && it != '\n' { it.escape_default().to_string() } else { it.into() }
    };
    text.chars().map(shown).collect()
}

/// Prints a line.
pub(crate) fn say(text: impl ToString) {
    write_stdout(&format!("{}\n", printable(&text.to_string())));
}

/// Prints a file's contents, unchanged unless a terminal shows them.
pub(crate) fn print(text: &str) {
    if io::stdout().is_terminal() { write_stdout(&printable(text)) } else { write_stdout(text) }
}

/// Prints a line to stderr. If that fails, there is nowhere left to say so.
pub(crate) fn warn(text: impl ToString) {
    let _ = io::stderr().write_all(format!("{}\n", printable(&text.to_string())).as_bytes());
}

/// Notes how a write to stdout ended. The first failure is reported at once, and the command goes on,
/// so that its files are still completed. A reader that has gone away, as `head` does, is no failure.
pub(crate) fn check_stdout(outcome: io::Result<()>) {
    if let Err(error) = outcome
        && error.kind() != io::ErrorKind::BrokenPipe
        && !HAS_LOST_OUTPUT.swap(true, Ordering::Relaxed)
    {
        warn(format_args!("error: cannot write to stdout: {error}"));
    }
}

/// Whether a write to stdout has failed, which the exit status must show.
pub(crate) fn has_lost_output() -> bool {
    HAS_LOST_OUTPUT.load(Ordering::Relaxed)
}

/// Writes to the descriptor itself, since `Stdout` buffers, and hides that it is not open for writing.
fn write_stdout(text: &str) {
    let stdout = io::stdout().lock();
    let file = stdout.as_fd().try_clone_to_owned().map(File::from);
    check_stdout(file.and_then(|mut file| file.write_all(text.as_bytes())));
}
