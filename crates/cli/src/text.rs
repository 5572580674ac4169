//! Text on its way in from users' files, and out to files and the terminal.

use std::io::{IsTerminal, Write};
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

/// Replaces a file whole or not at all, and makes its folder. The error names the file.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let folder = std::path::absolute(path)?.with_file_name("");
        std::fs::create_dir_all(&folder)?;
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map(drop).map_err(std::io::Error::from)
    };
    write().with_context(|| path.display().to_string())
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

/// Prints a file's contents, unchanged unless a terminal shows them.
pub(crate) fn print(text: &str) {
    let mut stdout = std::io::stdout();
    let _ = match stdout.is_terminal() {
        true => write!(stdout, "{}", printable(text)),
        false => write!(stdout, "{text}"),
    };
}
