//! Notices names that come and go in real directories while a speculation runs.
//!
//! Comparing before and after would miss a file that appeared, was seen, and went again.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustc_hash::FxHashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use rustix::io::Errno;

use crate::linux::files::Context;
use crate::{Miss, Reason};

pub(super) struct NameWatch {
    inotify: OwnedFd,
    directories: FxHashMap<i32, usize>,
}

impl NameWatch {
    pub(super) fn new() -> io::Result<Self> {
        let inotify =
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).context("inotify")?;
        Ok(Self { inotify, directories: FxHashMap::default() })
    }

    pub(super) fn add(&mut self, directory: usize, real: &Path) -> io::Result<()> {
        let events =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ATTRIB;
        let watch = inotify::add_watch(&self.inotify, real, events | WatchFlags::ONLYDIR)
            .context(format_args!("cannot watch {}", real.display()))?;
        self.directories.insert(watch, directory);
        Ok(())
    }

    /// Passes each event so far to `check`: the directory, the name, and whether the name itself
    /// came or went, as opposed to its attributes changing.
    pub(super) fn for_each_event(
        &self,
        mut check: impl FnMut(usize, &OsStr, bool) -> Result<(), Miss>,
    ) -> Result<(), Miss> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = Reader::new(&self.inotify, &mut buffer);
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Ok(()),
                event => event?,
            };
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return Err(Miss::new(Reason::ChangedDuringRun, "too many changes to follow"));
            }
            if let (Some(&directory), Some(name)) =
                (self.directories.get(&event.wd()), event.file_name())
            {
                let came_or_went = !event.events().contains(ReadFlags::ATTRIB);
                check(directory, OsStr::from_bytes(name.to_bytes()), came_or_went)?;
            }
        }
    }
}
