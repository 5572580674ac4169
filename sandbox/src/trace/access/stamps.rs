//! Notes which of its own mtimes a command has seen or chosen. A commit must not change those.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{AtFlags, FileType};

use super::Tracer;
use crate::clock::{self, Stamp};
use crate::commit::stamps::earliest_after;
use crate::files::Stat;
use crate::trace::disguise;
use crate::trace::listener::{Answer, Trap};
use crate::trace::paths::Id;
use crate::trace::syscalls::{NewTimes, StatBuffer};
use crate::{Miss, Reason, Validator};

/// What a command knows of the mtimes of its own writes.
#[derive(Default)]
pub(crate) struct KnownStamps {
    /// Each mtime that a `stat` returned, with the size that a regular file had then. A file that
    /// has been written since, as after the `fstat` that opens a stream, has an mtime unseen.
    seen: FxHashSet<(Stamp, Option<u64>)>,
    /// A path whose mtime it may have seen without the tracer's knowing the value.
    unknown: Option<PathBuf>,
    /// A path that it gave an mtime of its choice. That may come from the clock, as with
    /// `utime(time())`, and then it is as old as the speculation.
    pub(crate) chosen: Option<PathBuf>,
}

impl KnownStamps {
    /// A path that shows why the mtimes of these files have to stay as they are, if they do.
    pub(crate) fn obstacle<'a>(
        &'a self,
        mut files: impl Iterator<Item = (&'a Path, &'a Stat)>,
    ) -> Option<&'a Path> {
        let is_seen =
            |stat: &Stat| self.seen.contains(&version(stat.kind(), stat.modified, stat.size));
        let known = self.chosen.as_deref().or(self.unknown.as_deref());
        known.or_else(|| Some(files.find(|(_, stat)| is_seen(stat))?.0))
    }
}

fn version(kind: FileType, modified: Stamp, size: u64) -> (Stamp, Option<u64>) {
    (modified, kind.is_file().then_some(size))
}

#[derive(Default)]
pub(super) struct StampWatch {
    pub(super) known: KnownStamps,
    /// No mtime of its own is earlier than this. It is `None` until the command writes.
    pub(super) first_write: Option<Stamp>,
    /// By thread: the path of a `stat` that the kernel answers, and may not have answered yet.
    unanswered: FxHashMap<u32, Id>,
}

impl Tracer<'_> {
    /// Answers a `stat` of what the command may have written. The kernel would answer a moment
    /// later, and could show a newer write than the one noted here.
    pub(super) fn stat_own(
        &mut self,
        trap: &Trap,
        buffer: StatBuffer,
        path: &Path,
        flags: AtFlags,
        real: Option<&Path>,
    ) -> Result<Answer, Miss> {
        let Some(shown) = disguise::stat(trap, buffer, path, flags, real)? else {
            return Ok(Answer::Continue);
        };
        if shown.modified > self.started {
            self.stamps.known.seen.insert(version(shown.kind, shown.modified, shown.size));
        }
        Ok(shown.answer)
    }

    /// Leaves a `stat` to the kernel. Another thread may write the path before it is answered.
    pub(super) fn leave_stat(&mut self, trap: &Trap, id: Id) -> Answer {
        if self.paths[id].is_writable {
            self.stamps.unanswered.insert(trap.tid, id);
        }
        Answer::Continue
    }

    /// A thread's next trap shows that its last `stat` is over. `None` stands for every thread.
    pub(super) fn settle_stats(&mut self, thread: Option<u32>) {
        let unanswered = &mut self.stamps.unanswered;
        let ids = match thread {
            Some(thread) => Vec::from_iter(unanswered.remove(&thread)),
            None => unanswered.drain().map(|(_, id)| id).collect(),
        };
        ids.into_iter().for_each(|id| self.note_unknown_stamp(id));
    }

    /// The command has looked at a path's mtime, and the tracer does not know what it saw.
    pub(super) fn note_unknown_stamp(&mut self, id: Id) {
        if self.paths[id].dependency.writes.any() || self.paths.is_unsettled(id) {
            self.stamps.known.unknown = Some(self.path(id).into());
        }
    }

    /// A model's latency puts each turn's writes in a later second than those before, and tools
    /// such as rsync and Python's bytecode cache rely on it. A speculation that would write too soon
    /// starts again, because waiting here would let the command's own timers run out.
    pub(super) fn begin_stamps(&mut self, id: Id) -> Result<(), Miss> {
        if self.stamps.first_write.is_none() {
            // From here on, an mtime is later than `started` if and only if this command made it.
            clock::wait_past(self.started);
            let now = clock::coarse_now();
            self.stamps.first_write = Some(now);
            self.check_not_before_earliest(now, id)?;
        }
        Ok(())
    }

    pub(super) fn set_times(&mut self, trap: &Trap, id: Id, times: NewTimes) -> Result<(), Miss> {
        let is_chosen = match times {
            NewTimes::Now => false,
            NewTimes::Given => true,
            // The array holds the access time and then the mtime, each as seconds and nanoseconds.
            NewTimes::Timespecs(address) => trap.read_word(address + 24)?.is_some_and(|word| {
                ![libc::UTIME_NOW, libc::UTIME_OMIT].contains(&(word as libc::c_long))
            }),
        };
        if is_chosen && self.stamps.known.chosen.is_none() {
            self.stamps.known.chosen = Some(self.path(id).into());
            self.check_not_before_earliest(self.coarse_start, id)?;
        }
        Ok(())
    }

    /// Fails if another write has come after the command's first, and the command will probably
    /// turn out to know its mtimes. Verification decides that too, but only after the whole run.
    pub(crate) fn check_stamps_so_far(&self) -> Result<(), Miss> {
        let StampWatch { known, first_write, .. } = &self.stamps;
        let is_late = first_write.is_some_and(|first| first < self.earliest_stamp());
        let has_seen_output =
            || known.seen.iter().any(|(_, size)| size.is_some_and(|size| size > 0));
        match is_late
            && self.setting.config.validator == Validator::Traced
            && (known.chosen.is_some() || has_seen_output())
        {
            true => Err(Miss::new(Reason::StampRecorded, "another write came while it ran")),
            false => Ok(()),
        }
    }

    fn check_not_before_earliest(&self, moment: Stamp, id: Id) -> Result<(), Miss> {
        match moment < self.earliest_stamp() {
            true => Err(Miss::at(Reason::SameSecond, self.path(id))),
            false => Ok(()),
        }
    }

    fn earliest_stamp(&self) -> Stamp {
        let last_write = self.control.last_write().max(self.base.last_write());
        earliest_after(last_write, self.control.promoted_at(), &self.setting.config)
    }
}
