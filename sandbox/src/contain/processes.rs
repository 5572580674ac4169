//! The processes of one pid namespace, as its /proc shows them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::process::{Signal, pidfd_send_signal};

pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) parent: u32,
    pub(crate) name: String,
    pub(crate) resident_bytes: u64,
    folder: PathBuf,
}

/// Those that are alive under `root`'s /proc, other than init.
pub(crate) fn processes(root: &Path) -> io::Result<Vec<Process>> {
    let entries = fs::read_dir(root.join("proc"))?.flatten();
    Ok(entries.filter_map(|entry| Process::read(&entry)).collect())
}

impl Process {
    fn read(entry: &fs::DirEntry) -> Option<Self> {
        let pid = entry.file_name().to_str()?.parse().ok().filter(|&pid| pid != 1)?;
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
        let (parent, name, folder) = (number(4)? as u32, name.into(), entry.path());
        Some(Self { pid, parent, name, resident_bytes, folder })
    }

    /// A /proc folder serves as a pidfd, which spares translating the pid between namespaces.
    pub(crate) fn kill(&self) {
        if let Ok(folder) = File::open(&self.folder) {
            let _ = pidfd_send_signal(folder, Signal::KILL);
        }
    }
}
