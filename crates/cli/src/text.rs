//! Text on its way in from users' files, and out to the terminal.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Settings, drafts and libraries are far smaller than this.
const FILE_LIMIT: u64 = 64 << 20;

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

/// Keeps a log's or a command's control characters from acting on the terminal.
pub(crate) fn printable(text: &str) -> String {
    let shown = |it: char| {
        if it.is_control() && it != '\n' { it.escape_default().to_string() } else { it.into() }
    };
    text.chars().map(shown).collect()
}

/// Prints a line. A reader that has gone away, as `head` does, is no error.
pub(crate) fn say(text: impl ToString) {
    let _ = writeln!(std::io::stdout(), "{}", printable(&text.to_string()));
}
