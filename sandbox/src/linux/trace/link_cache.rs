//! Reads the links in /proc that say where a thread's relative paths start.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, open, readlinkat};

/// How many folders are held open.
const FOLDERS: usize = 24;

/// Keeps recently used folders of /proc open. Most traps need a link, and finding its folder costs
/// more than reading it.
#[derive(Default)]
pub(super) struct LinkCache {
    /// The path and descriptor of each open folder, newest first.
    folders: Vec<(OsString, OwnedFd)>,
}

impl LinkCache {
    pub(super) fn read(&mut self, link: &Path) -> io::Result<Vec<u8>> {
        let (folder, name) = link.parent().zip(link.file_name()).expect("a link is in a folder");
        if let Some(known) = self.folders.iter().position(|(path, _)| path == folder.as_os_str()) {
            let (_, opened) = &self.folders[known];
            match readlinkat(opened, name, Vec::new()) {
                Ok(target) => return Ok(target.into_bytes()),
                // The folder's thread may have ended, and another thread may have its id now.
                Err(_) => drop(self.folders.remove(known)),
            }
        }
        let opened = open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let target = readlinkat(&opened, name, Vec::new())?;
        self.folders.truncate(FOLDERS - 1);
        self.folders.insert(0, (folder.into(), opened));
        Ok(target.into_bytes())
    }
}
