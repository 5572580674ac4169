//! Keeps mtimes in the order of the trajectory, without changing any that a command could know.
//!
//! Usually nothing was written since a speculation began to write, and its mtimes stay. Otherwise
//! they all move forward by the same amount. If the command has seen or chosen one of them, it may
//! have stored that in any form, so the speculation is rejected instead.

use crate::linux::clock::{self, SECOND, Stamp};
use crate::linux::last_write::LastWrite;
use crate::linux::record::Record;
use crate::{Config, Miss, Reason, Validator};

/// The longest that a commit waits until all of its moved mtimes lie in the past.
const LONGEST_WAIT: Stamp = SECOND;

/// Returns the earliest mtime that a step may give a file, which is normally in the second after
/// the last write. A step shares the last write's second only where a real command would, which is
/// when the actor has `asked` for the step within that second.
pub(crate) fn earliest_after(last_write: Stamp, asked: Option<Stamp>, config: &Config) -> Stamp {
    let next_second = (clock::second_of(last_write) + 1) * SECOND;
    match config.pace_writes && asked.is_none_or(|asked| asked >= next_second) {
        true => next_second,
        false => last_write + 1,
    }
}

/// The way in which a commit keeps a speculation's mtimes in order.
pub(crate) enum Plan {
    Keep,
    MoveAfter(Stamp),
}

impl Plan {
    /// Fails if the mtimes can neither stay nor move. `is_asked` says that the actor asks for the
    /// step now, after its usual latency.
    pub(crate) fn new(
        record: &Record,
        last_write: &LastWrite,
        is_asked: bool,
        config: &Config,
    ) -> Result<Self, Miss> {
        let asked = record.promoted_at.or_else(|| Some(clock::now())).filter(|_| is_asked);
        let earliest = earliest_after(last_write.at, asked, config);
        if record.layer.stamps.as_ref().is_none_or(|own| *own.start() >= earliest) {
            return Ok(Self::Keep);
        }
        let fixed_path = record.trace.known_stamps.fixed_path(record.layer.stamped());
        if let Some(path) = fixed_path.filter(|_| config.validator == Validator::Traced) {
            let (path, later) = (path.display(), &last_write.what);
            let evidence = format!("{path} must keep its mtime, but {later} came later");
            return Err(Miss::new(Reason::StampRecorded, evidence));
        }
        Ok(Self::MoveAfter(earliest))
    }

    /// Returns how far the mtimes move, after waiting until none would lie in the future. The
    /// newest becomes now. The gaps between them stay, since a command that pauses between two
    /// writes puts them in different seconds on purpose.
    pub(crate) fn shift(&self, record: &Record) -> Result<Stamp, Miss> {
        let (Self::MoveAfter(earliest), Some(own)) = (self, &record.layer.stamps) else {
            return Ok(0);
        };
        let newest = earliest + (own.end() - own.start());
        if newest - clock::now().max(*earliest) > LONGEST_WAIT {
            return Err(Miss::new(Reason::StampOrder, "it wrote for longer than has passed since"));
        }
        clock::wait_until(newest);
        Ok(clock::now().max(newest) - own.end())
    }
}
