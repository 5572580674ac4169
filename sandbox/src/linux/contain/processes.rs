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
    /// Its CPU time, with that of the children that it has waited for.
    pub(crate) cpu_ticks: u64,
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
        let cpu_ticks = (14..=17).map(number).sum::<Option<_>>()?;
        Some(Self { name: name.into(), resident_bytes, cpu_ticks, folder: entry.path() })
    }

    /// Returns the process's UTS namespace, which all processes of one real command share.
    pub(crate) fn uts_namespace(&self) -> Option<PathBuf> {
        fs::read_link(self.folder.join("ns/uts")).ok()
    }

    /// Whether the process has the file open or mapped.
    pub(crate) fn holds(&self, file: &Path) -> bool {
        self.open_paths().any(|open| open == file) || self.maps(file, b"\n")
    }

    /// Whether the process is in the directory, or holds anything in it.
    pub(crate) fn works_in(&self, directory: &Path) -> bool {
        let current = self.threads().flat_map(|thread| fs::read_link(thread.join("cwd")));
        current.chain(self.open_paths()).any(|path| path.starts_with(directory))
            || self.maps(directory, b"/")
    }

    /// Returns a text that changes whenever a thread runs, or `None` if one is running now.
    pub(crate) fn sleeping_threads(&self) -> Option<String> {
        let statuses = self.threads().flat_map(|thread| fs::read_to_string(thread.join("status")));
        let statuses = String::from_iter(statuses);
        let is_running = statuses.contains("State:\tR") || statuses.contains("State:\tD");
        let switches = statuses.lines().filter(|line| line.contains("ctxt_switches"));
        (!is_running).then(|| switches.collect())
    }

    fn threads(&self) -> impl Iterator<Item = PathBuf> {
        paths_in(&self.folder.join("task"))
    }

    fn open_paths(&self) -> impl Iterator<Item = PathBuf> {
        paths_in(&self.folder.join("fd")).flat_map(fs::read_link)
    }

    /// Whether the process has mapped a path that is followed by `ending` in its table of mappings.
    fn maps(&self, path: &Path, ending: &[u8]) -> bool {
        let text = [path.as_os_str().as_bytes(), ending].concat();
        fs::read(self.folder.join("maps")).is_ok_and(|maps| memmem::find(&maps, &text).is_some())
    }

    /// Kills the process. Its /proc folder serves as a pidfd, so its pid needs no translation
    /// between namespaces.
    pub(crate) fn kill(&self) {
        if let Ok(folder) = File::open(&self.folder) {
            let _ = pidfd_send_signal(folder, Signal::KILL);
        }
    }
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
