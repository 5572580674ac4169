//! Writes text to stdout and stderr.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};

static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Keeps a log's or a command's control characters from acting on the terminal.
fn printable(text: &str) -> String {
    let shown = |c: char| {
        if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.into() }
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

/// Returns whether a write to stdout has failed, which the exit status must show.
pub(crate) fn has_lost_output() -> bool {
    HAS_LOST_OUTPUT.load(Ordering::Relaxed)
}

/// Writes to the descriptor itself, since `Stdout` buffers, and hides that it is not open for writing.
fn write_stdout(text: &str) {
    let stdout = io::stdout().lock();
    let file = stdout.as_fd().try_clone_to_owned().map(File::from);
    check_stdout(file.and_then(|mut file| file.write_all(text.as_bytes())));
}

/// Quotes a path for a command that the user may paste into a shell.
pub(crate) fn quoted(path: &std::path::Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
