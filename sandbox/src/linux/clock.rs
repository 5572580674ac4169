//! Reads and waits on the clocks from which the kernel takes file timestamps.

use std::thread;
use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_gettime};

/// A timestamp in nanoseconds since 1970.
pub(crate) type Stamp = i128;

pub(crate) const SECOND: Stamp = 1_000_000_000;

pub(crate) fn now() -> Stamp {
    read(ClockId::Realtime)
}

pub(crate) fn monotonic_now() -> Stamp {
    read(ClockId::Monotonic)
}

/// Returns the earliest stamp that the kernel could give a write now. It lags `now` by up to one
/// timer tick.
pub(crate) fn coarse_now() -> Stamp {
    read(ClockId::RealtimeCoarse)
}

/// Returns once every new write is sure to be stamped later than `stamp`.
pub(crate) fn wait_past(stamp: Stamp) {
    // A stamp far ahead was set on purpose or by another machine's clock, and is not waited for.
    // That is judged by the precise clock, since the coarse one may still be in the second before.
    while coarse_now() <= stamp
        && let gap @ ..=SECOND = stamp - now()
    {
        thread::sleep(Duration::from_nanos(gap.max(0) as u64) + Duration::from_micros(250));
    }
}

/// Returns once the second that holds `stamp` is over.
pub(crate) fn wait_past_second(stamp: Stamp) {
    wait_past(second_of(stamp) * SECOND + SECOND - 1);
}

pub(crate) fn wait_until(moment: Stamp) {
    thread::sleep(Duration::from_nanos((moment - now()).max(0) as u64));
}

pub(crate) fn second_of(stamp: Stamp) -> Stamp {
    stamp.div_euclid(SECOND)
}

pub(crate) fn stamp(seconds: i64, nanoseconds: i64) -> Stamp {
    Stamp::from(seconds) * SECOND + Stamp::from(nanoseconds)
}

pub(crate) fn timespec(stamp: Stamp) -> Timespec {
    Timespec { tv_sec: second_of(stamp) as i64, tv_nsec: stamp.rem_euclid(SECOND) as _ }
}

fn read(clock: ClockId) -> Stamp {
    let time = clock_gettime(clock);
    stamp(time.tv_sec, time.tv_nsec)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A commit that has waited for a new second writes at its very start.
    #[test]
    fn a_second_is_waited_out_from_its_very_start() {
        let start = (second_of(now()) + 1) * SECOND;
        wait_until(start);
        wait_past_second(start);
        assert!(second_of(coarse_now()) > second_of(start));
    }
}
