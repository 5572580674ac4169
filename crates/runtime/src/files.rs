//! Reads the small files that users name, and writes files whole.

use std::fmt::Display;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::Failure;

/// Settings, drafts and libraries are far smaller than this.
const LARGEST_MIB: u64 = 64;

/// Reads a file and parses its text. The error names the file.
pub fn read<T, E: Display>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Failure> {
    if path.metadata().map_err(Failure::at(path))?.len() > LARGEST_MIB << 20 {
        return Err(Failure::at(path)(format!("it is larger than {LARGEST_MIB} MiB")));
    }
    let text = fs::read_to_string(path).map_err(Failure::at(path))?;
    parse(text.trim_start_matches('\u{feff}')).map_err(Failure::at(path))
}

/// Who may read a file that is written.
#[derive(Clone, Copy)]
pub enum Readers {
    /// Only the owner may read a file that can hold a command or what it printed.
    Owner = 0o600,
    /// Whoever the umask allows may read a file that holds only figures.
    Anyone = 0o666,
}

/// Replaces a file whole or not at all, and makes its folder. The error names the file.
pub fn write(path: &Path, text: &str, readers: Readers) -> Result<(), Failure> {
    let write = || {
        let folder = std::path::absolute(path)?.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mode = Permissions::from_mode(readers as u32);
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(Failure::at(path))
}
