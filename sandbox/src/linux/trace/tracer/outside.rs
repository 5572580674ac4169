//! Handles the requests by which a command waits for other programs: locks and sleeps.

use std::fs::Metadata;

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::Tracer;
use crate::linux::clock::{self, Stamp};
use crate::linux::dependency::Writes;
use crate::linux::files::Stat;
use crate::linux::trace::listener::Trap;
use crate::linux::trace::observations::NOTABLE_SLEEP;
use crate::linux::trace::paths::Id;
use crate::linux::trace::syscalls::Name;
use crate::miss::miss_if;
use crate::{Miss, Reason};

/// Go's runtime has a thread that sleeps all the time, in steps of up to this. It calls `nanosleep`,
/// where glibc calls `clock_nanosleep`.
const LONGEST_TICK: Stamp = clock::SECOND / 100;

impl Tracer<'_> {
    /// Records a lock, because a lock on an overlay's file does not conflict with a lock on the
    /// real file.
    pub(super) fn lock(&mut self, trap: &Trap, name: Name) -> Result<(), Miss> {
        if let Some(id) = self.find(trap, name)?
            && let Some(stat) = self.paths[id].dependency.found.stat
        {
            self.trace.locks.push((self.path(id).to_owned(), stat.inode));
        }
        Ok(())
    }

    /// Counts the time in which some thread sleeps, which cannot be hidden. A command that mostly
    /// sleeps is rejected, since it is probably waiting for a change that will make it stale.
    pub(super) fn sleep(
        &mut self,
        trap: &Trap,
        time: u64,
        clock: Option<libc::c_int>,
    ) -> Result<(), Miss> {
        let word = |address| trap.read_word(address).map(|word| word.unwrap_or(0) as i64);
        let origin = match clock {
            None => 0,
            Some(libc::CLOCK_REALTIME) => clock::now(),
            Some(_) => clock::monotonic_now(),
        };
        let length = (clock::stamp(word(time)?, word(time + 8)?) - origin).max(0);
        if length <= LONGEST_TICK && trap.number == libc::SYS_nanosleep && !is_first_thread(trap) {
            return Ok(());
        }
        let now = clock::now();
        self.trace.slept += (now + length - now.max(self.asleep_until)).max(0);
        self.asleep_until = self.asleep_until.max(now + length);
        let (slept, total) = (self.trace.slept, self.asleep_until - self.started);
        let evidence = format_args!("sleeps {} ms", slept / 1_000_000);
        miss_if(slept >= total - slept + NOTABLE_SLEEP, Reason::Waits, evidence)?;
        match (slept >= NOTABLE_SLEEP).then(|| self.write_for_others()).flatten() {
            Some(id) => {
                let evidence = format!("sleeps after it wrote {}", self.path(id).display());
                Err(Miss::new(Reason::Waits, evidence))
            }
            None => Ok(()),
        }
    }

    /// Returns a path that the command has changed and that another program might react to, as a
    /// compiler in watch mode does. That program cannot see the fork.
    fn write_for_others(&self) -> Option<Id> {
        let is_cache = |id: Id| {
            let directory = &self.paths[id].dependency.real;
            directory.ends_with("__pycache__") || directory.join("CACHEDIR.TAG").exists()
        };
        self.paths.ids().find(|&id| {
            let Writes { opened, named, attributes, times, .. } = self.paths[id].dependency.writes;
            let is_changed = |own: Metadata| {
                named || attributes || times || (opened && Stat::from(&own).modified > self.started)
            };
            self.own_version(id).is_some_and(is_changed) && !self.paths.ancestors(id).any(is_cache)
        })
    }
}

/// Only the first thread of a process has a pidfd.
fn is_first_thread(trap: &Trap) -> bool {
    Pid::from_raw(trap.tid as _).is_some_and(|tid| pidfd_open(tid, PidfdFlags::empty()).is_ok())
}
