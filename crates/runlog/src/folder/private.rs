//! Makes files and folders that only their owner can open, since they hold whatever a command printed.
//!
//! The umask is left alone, because the agent's commands inherit it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

const FOLDER_MODE: u32 = 0o700;
const FILE_MODE: u32 = 0o600;

/// Makes a folder and its missing parents. Those that exist stay as they are.
pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(path)
}

/// Closes an existing folder to other users. Only its owner may do that, and only on a filesystem
/// that has modes. Where it fails, the modes of the files within still protect them.
pub(super) fn restrict(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(FOLDER_MODE));
}

/// Makes a file that does not exist yet, and opens it for appending.
pub(super) fn create_file(path: &Path) -> io::Result<File> {
    File::options().append(true).create_new(true).mode(FILE_MODE).open(path)
}

/// Writes a file that does not exist yet.
pub(super) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    create_file(path)?.write_all(bytes.as_ref())
}
