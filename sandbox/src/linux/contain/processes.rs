//! Lists the processes of one pid namespace from its /proc.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rustix::process::{Signal, pidfd_send_signal};

pub(crate) struct Process {
    pub(crate) name: String,
    pub(crate) resident_bytes: u64,
    folder: PathBuf,
}

/// Lists the live processes in the /proc under `root`, other than init.
pub(crate) fn processes(root: &Path) -> io::Result<Vec<Process>> {
    let entries = fs::read_dir(root.join("proc"))?.flatten();
    Ok(entries.filter_map(|entry| Process::read(&entry)).collect())
}

impl Process {
    fn read(entry: &fs::DirEntry) -> Option<Self> {
        entry.file_name().to_str()?.parse::<u32>().ok().filter(|&pid| pid != 1)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name may hold spaces and brackets; the fields after it are numbered from 3.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        // A process whose first thread has ended shows as a zombie while its other threads run.
        if matches!(fields[0], "Z" | "X") && number(20)? <= 1 {
            return None;
        }
        let resident_bytes = number(24)? * rustix::param::page_size() as u64;
        Some(Self { name: name.into(), resident_bytes, folder: entry.path() })
    }

    /// Returns the process's UTS namespace, which all processes of one real command share.
    pub(crate) fn uts_namespace(&self) -> Option<PathBuf> {
        fs::read_link(self.folder.join("ns/uts")).ok()
    }

    /// Whether the process has the file open or mapped.
    pub(crate) fn holds(&self, file: &Path) -> bool {
        let mut descriptors = fs::read_dir(self.folder.join("fd")).into_iter().flatten().flatten();
        let line_end = [file.as_os_str().as_bytes(), b"\n"].concat();
        descriptors.any(|fd| fs::read_link(fd.path()).is_ok_and(|target| target == file))
            || fs::read(self.folder.join("maps"))
                .is_ok_and(|maps| memmem::find(&maps, &line_end).is_some())
    }

    /// Kills the process. Its /proc folder serves as a pidfd, so its pid needs no translation
    /// between namespaces.
    pub(crate) fn kill(&self) {
        if let Ok(folder) = File::open(&self.folder) {
            let _ = pidfd_send_signal(folder, Signal::KILL);
        }
    }
}
