//! Reads the links in /proc that say where a thread's relative paths start.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, open, readlinkat};

/// How many folders are held open.
const FOLDERS: usize = 24;

/// Most traps need one, and finding its folder in /proc costs more than reading it.
#[derive(Default)]
pub(super) struct Links(Vec<(OsString, OwnedFd)>);

impl Links {
    pub(super) fn read(&mut self, link: &Path) -> io::Result<Vec<u8>> {
        let (folder, name) = link.parent().zip(link.file_name()).expect("a link is in a folder");
        if let Some(known) = self.0.iter().position(|it| it.0 == folder.as_os_str()) {
            match readlinkat(&self.0[known].1, name, Vec::new()) {
                Ok(target) => return Ok(target.into_bytes()),
                // Its thread may have ended, and another have got the number.
                Err(_) => drop(self.0.remove(known)),
            }
        }
        let opened = open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let target = readlinkat(&opened, name, Vec::new())?;
        self.0.truncate(FOLDERS - 1);
        self.0.insert(0, (folder.into(), opened));
        Ok(target.into_bytes())
    }
}
