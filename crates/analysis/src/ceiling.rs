//! The time that a run takes when requests overlap and tools are free.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use runahead_trajectory::{Speaker, Turn};

/// One turn.
#[derive(Debug, Clone, Copy)]
pub struct Leg {
    pub seconds: f64,
    pub is_actors: bool,
    /// The next request can be sent before this one is answered.
    pub is_foreseen: bool,
}

impl Leg {
    /// With a perfect guess. With `prose_matters`, nothing can be asked ahead of a turn with prose.
    pub fn of(turn: &Turn, prose_matters: bool) -> Self {
        Self {
            seconds: turn.seconds.unwrap_or(0.0),
            is_actors: turn.speaker == Speaker::Actor,
            is_foreseen: !turn.actions.is_empty() && (turn.text.is_empty() || !prose_matters),
        }
    }
}

/// With every guess right. `turns` carry their latencies.
pub fn ceiling_seconds(turns: &[Turn], actor_slots: usize, prose_matters: bool) -> f64 {
    overlapped_seconds(
        &Vec::from_iter(turns.iter().map(|it| Leg::of(it, prose_matters))),
        actor_slots,
    )
}

pub fn overlapped_seconds(legs: &[Leg], actor_slots: usize) -> f64 {
    let mut busy_until: BinaryHeap<Reverse<Duration>> = BinaryHeap::new();
    let (mut may_start, mut all_done) = (Duration::ZERO, Duration::ZERO);
    for leg in legs {
        let latency = Duration::from_secs_f64(leg.seconds);
        if !leg.is_actors {
            all_done += latency;
            may_start = all_done;
            continue;
        }
        if busy_until.len() >= actor_slots {
            may_start =
                may_start.max(busy_until.pop().map_or(Duration::ZERO, |Reverse(free_at)| free_at));
        }
        let answered = may_start + latency;
        busy_until.push(Reverse(answered));
        all_done = all_done.max(answered);
        if !leg.is_foreseen {
            may_start = answered;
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

    #[test]
    fn slots_overlap_turns_until_prose_or_a_user_comes_between() {
        let silent = [turn(4.0, ""), turn(1.0, ""), turn(1.0, ""), turn(3.0, "")];
        assert_eq!([1, 2, 4].map(|slots| ceiling_seconds(&silent, slots, true)), [9.0, 5.0, 4.0]);
        let talkative = [turn(2.0, "hm"), turn(3.0, "")];
        assert_eq!(
            [true, false].map(|matters| ceiling_seconds(&talkative, 4, matters)),
            [5.0, 3.0]
        );
        let user = Turn { speaker: Speaker::User, seconds: Some(10.0), ..Turn::default() };
        assert_eq!(ceiling_seconds(&[turn(2.0, ""), user, turn(3.0, "")], 4, true), 15.0);
    }
}
