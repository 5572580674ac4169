//! Notes which of its own mtimes a command has seen or chosen. A commit must not change those.

use std::path::Path;

use rustix::fs::AtFlags;

use super::Tracer;
use crate::linux::clock::{self, Stamp};
use crate::linux::trace::emulate;
use crate::linux::trace::listener::{Answer, Trap};
use crate::linux::trace::observations::version;
use crate::linux::trace::paths::Id;
use crate::linux::trace::syscalls::{NewTimes, StatBuffer};
use crate::miss::miss_if;
use crate::{Miss, Reason};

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
        let Some(shown) = emulate::stat(trap, buffer, path, flags, real, &self.shared_files)?
        else {
            return Ok(Answer::Continue);
        };
        if shown.modified > self.started {
            self.trace.known_stamps.seen.insert(version(shown.kind, shown.modified, shown.size));
        }
        Ok(shown.answer)
    }

    /// Leaves a `stat` to the kernel. Another thread may write the path before it is answered.
    pub(super) fn leave_stat(&mut self, trap: &Trap, id: Id) -> Answer {
        if self.paths[id].is_writable {
            self.unanswered_stats.insert(trap.tid, id);
        }
        Answer::Continue
    }

    /// Ends the `stat` that a thread left to the kernel, which the thread's next trap shows to be
    /// over. `None` stands for every thread.
    pub(super) fn finish_stats(&mut self, thread: Option<u32>) {
        let unanswered = &mut self.unanswered_stats;
        let ids = match thread {
            Some(thread) => Vec::from_iter(unanswered.remove(&thread)),
            None => unanswered.drain().map(|(_, id)| id).collect(),
        };
        ids.into_iter().for_each(|id| self.note_unknown_stamp(id));
    }

    /// Notes that the command has looked at a path's mtime, and that the tracer does not know what
    /// it saw.
    pub(super) fn note_unknown_stamp(&mut self, id: Id) {
        if self.paths[id].dependency.writes.any() || self.paths.may_be_replaced(id) {
            self.trace.known_stamps.unknown = Some(self.path(id).into());
        }
    }

    /// Notes the command's first write. A model's latency puts each turn's writes in a later second
    /// than those before, and tools such as rsync and Python's bytecode cache rely on that. A
    /// speculation that would write too soon starts again, because waiting here would let the
    /// command's own timers run out.
    pub(super) fn begin_stamps(&mut self, id: Id) -> Result<(), Miss> {
        if self.first_write.is_none() {
            // From here on, an mtime is later than `started` if and only if this command made it.
            clock::wait_past(self.started);
            let now = clock::coarse_now();
            self.first_write = Some(now);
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
        if is_chosen && self.trace.known_stamps.chosen.is_none() {
            self.trace.known_stamps.chosen = Some(self.path(id).into());
            self.check_not_before_earliest(self.trace.coarse_start, id)?;
        }
        Ok(())
    }

    /// Fails if another write has come after the command's first, and the command will probably
    /// turn out to know its mtimes. Verification decides that too, but only after the whole run.
    pub(crate) fn check_stamps_so_far(&self) -> Result<(), Miss> {
        let is_late =
            self.first_write.is_some_and(|first| first < self.speculation.earliest_stamp());
        let is_recorded = is_late && self.is_sound() && self.knows_its_stamps();
        miss_if(is_recorded, Reason::StampRecorded, "another write came while it ran")
    }

    /// Whether the command has chosen an mtime, or seen that of a file which it has filled.
    pub(super) fn knows_its_stamps(&self) -> bool {
        let known = &self.trace.known_stamps;
        known.chosen.is_some()
            || known.seen.iter().any(|(_, size)| size.is_some_and(|size| size > 0))
    }

    fn check_not_before_earliest(&self, moment: Stamp, id: Id) -> Result<(), Miss> {
        miss_if(
            moment < self.speculation.earliest_stamp(),
            Reason::SameSecond,
            self.path(id).display(),
        )
    }
}
