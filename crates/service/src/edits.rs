//! Notices the edits that an agent makes outside its shell.
//!
//! They only prompt guesses. Verification finds a stale result whether or not an edit was noticed.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use walkdir::WalkDir;

/// The changes of this long make one edit.
const GATHERING: Duration = Duration::from_millis(30);

/// Edits in a row are told ever less often, down to this, in case a program never stops writing.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Watches are a user's to share among all programs, and speculations need some too.
const MOST_FOLDERS: usize = 20_000;

pub(crate) struct Edits {
    workspace: PathBuf,
    inotify: OwnedFd,
    folders: HashMap<i32, PathBuf>,
    /// When the first untold change was seen, and the path of the last.
    untold: Option<(Instant, PathBuf)>,
    /// When the last edit since a command was told, and the pause that follows it.
    told: Option<(Instant, Duration)>,
}

impl Edits {
    pub(crate) fn watch(workspace: &Path) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut edits = Self {
            workspace: workspace.into(),
            inotify,
            folders: HashMap::new(),
            untold: None,
            told: None,
        };
        edits.add(workspace);
        Ok(edits)
    }

    /// The path in the workspace that the next edit ended on.
    pub(crate) fn next(&mut self) -> Option<PathBuf> {
        self.read();
        let is_paused = self.told.is_some_and(|(time, pause)| time.elapsed() < pause);
        let (_, path) = self.untold.take_if(|it| !is_paused && it.0.elapsed() >= GATHERING)?;
        let pause = self.told.map_or(GATHERING, |it| (it.1 * 2).min(LONGEST_PAUSE));
        self.told = Some((Instant::now(), pause));
        path.strip_prefix(&self.workspace).ok().map(Path::to_owned)
    }

    /// The changes so far were a command's.
    pub(crate) fn forget(&mut self) {
        self.read();
        (self.untold, self.told) = (None, None);
        // The workspace may have been removed and made again.
        if self.folders.is_empty() {
            self.add(&self.workspace.clone());
        }
    }

    fn read(&mut self) {
        let (mut buffer, mut new_folders) = ([MaybeUninit::uninit(); 4096], Vec::new());
        let mut reader = Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            }
            let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) else {
                continue;
            };
            let path = folder.join(OsStr::from_bytes(name.to_bytes()));
            if event.events().contains(ReadFlags::ISDIR) && !is_hidden(&path) {
                new_folders.push(path.clone());
            }
            self.untold = Some((self.untold.take().map_or_else(Instant::now, |it| it.0), path));
        }
        new_folders.iter().for_each(|folder| self.add(folder));
    }

    /// Hidden folders are left out: there, tools keep their own state.
    fn add(&mut self, top: &Path) {
        let events = WatchFlags::CLOSE_WRITE
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::ATTRIB;
        let folders = WalkDir::new(top).into_iter().filter_entry(|it| {
            it.file_type().is_dir() && (it.depth() == 0 || !is_hidden(it.path()))
        });
        for folder in folders.flatten().take(MOST_FOLDERS.saturating_sub(self.folders.len())) {
            let watch = inotify::add_watch(&self.inotify, folder.path(), events);
            self.folders.extend(watch.map(|watch| (watch, folder.into_path())));
        }
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."))
}
