//! Computes how long a run takes if every guess is right, so that its requests overlap.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use runahead_engine::{LookaheadRule, Settings};
use runahead_trajectory::{Activity, EditClock, Speaker, Turn};

/// A timing holds what decides how one turn can overlap with the next.
#[derive(Debug, Clone, Copy)]
pub struct TurnTiming {
    pub seconds: f64,
    /// The actor waits this long for the turn's calls, although they were guessed.
    pub tool_seconds: f64,
    pub is_actors: bool,
    /// The next request can be sent before this one is answered.
    pub is_foreseen: bool,
}

impl TurnTiming {
    /// Times a turn as if the drafter had guessed it. No request can be sent ahead of a turn that
    /// `rule` does not allow.
    pub fn of(turn: &Turn, rule: LookaheadRule) -> Self {
        Self {
            seconds: turn.seconds.unwrap_or(0.0),
            tool_seconds: 0.0,
            is_actors: turn.speaker == Speaker::Actor,
            is_foreseen: !turn.actions.is_empty() && rule.allows(turn),
        }
    }
}

/// Returns the run's time if every guess is right and tools take no time. The turns must carry their latencies.
pub(crate) fn ceiling_seconds(turns: &[Turn], settings: &Settings) -> f64 {
    let timings = turns.iter().map(|turn| TurnTiming::of(turn, settings.lookahead_rule()));
    overlapped_seconds(&Vec::from_iter(timings), settings.actor_slots)
}

/// Like the ceiling with free tools, but no call starts before the last edit ends, and none that
/// sleeps or uses the network starts early at all.
pub fn ceiling_seconds_after_edits(turns: &[Turn], settings: &Settings) -> f64 {
    let mut clock = EditClock::default();
    let timings = turns.iter().map(|turn| {
        let mut timing = TurnTiming::of(turn, settings.lookahead_rule());
        clock.wait(timing.seconds);
        for action in turn.actions.iter().filter(|_| timing.is_actors) {
            let seconds = action.tool_seconds.unwrap_or(0.0);
            timing.tool_seconds += seconds - clock.call(&Activity::of(&action.call), seconds);
        }
        timing
    });
    overlapped_seconds(&Vec::from_iter(timings), settings.actor_slots)
}

/// Returns the time that these turns take with at most `actor_slots` requests in flight.
pub fn overlapped_seconds(timings: &[TurnTiming], actor_slots: usize) -> f64 {
    let mut busy_until: BinaryHeap<Reverse<Duration>> = BinaryHeap::new();
    let (mut may_start, mut all_done) = (Duration::ZERO, Duration::ZERO);
    for timing in timings {
        let latency = Duration::from_secs_f64(timing.seconds);
        if !timing.is_actors {
            all_done += latency;
            may_start = all_done;
            continue;
        }
        if busy_until.len() >= actor_slots {
            let Reverse(free_at) = busy_until.pop().unwrap_or_default();
            may_start = may_start.max(free_at);
        }
        let answered = may_start + latency;
        busy_until.push(Reverse(answered));
        let tools = Duration::from_secs_f64(timing.tool_seconds);
        all_done = all_done.max(answered) + tools;
        if !timing.is_foreseen {
            may_start = answered + tools;
        }
    }
    all_done.as_secs_f64()
}

#[cfg(test)]
mod tests {
    use runahead_trajectory::{Action, Call};

    use super::*;

    fn turn(seconds: f64, text: &str) -> Turn {
        let actions = vec![Action::new(Call::bash("true"), None)];
        Turn { text: text.into(), actions, seconds: Some(seconds), ..Turn::default() }
    }

    fn seconds(turns: &[Turn], actor_slots: usize, adjust: fn(&mut Settings)) -> f64 {
        let mut settings = Settings::default();
        settings.actor_slots = actor_slots;
        adjust(&mut settings);
        ceiling_seconds(turns, &settings)
    }

    #[test]
    fn slots_overlap_turns_until_prose_reasoning_or_a_user_comes_between() {
        let silent = [turn(4.0, ""), turn(1.0, ""), turn(1.0, ""), turn(3.0, "")];
        assert_eq!([1, 2, 4].map(|slots| seconds(&silent, slots, |_| {})), [9.0, 5.0, 4.0]);
        let talkative = [turn(2.0, "hm"), turn(3.0, "")];
        assert_eq!(seconds(&talkative, 4, |_| {}), 5.0);
        assert_eq!(seconds(&talkative, 4, |settings| settings.keeps_prose = false), 3.0);
        let reasoning = Turn::unstored_reasoning(true);
        let thoughtful = [Turn { reasoning, ..turn(2.0, "") }, turn(3.0, "")];
        assert_eq!(seconds(&thoughtful, 4, |settings| settings.keeps_prose = false), 5.0);
        assert_eq!(seconds(&thoughtful, 4, |settings| settings.keeps_reasoning = false), 3.0);
        let user = Turn { speaker: Speaker::User, seconds: Some(10.0), ..Turn::default() };
        assert_eq!(seconds(&[turn(2.0, ""), user, turn(3.0, "")], 4, |_| {}), 15.0);
    }
}
