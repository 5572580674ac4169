//! Says when each call of a recorded turn was complete in the model's stream.

use std::time::Duration;

use runahead_trajectory::{Speaker, Turn};

/// Where a log has no time for each call, a turn's calls are taken to be the last thing that the model
/// wrote, at this many bytes a second or more. That is about 100 tokens, which few large models
/// reach, so the calls come later than they really did.
const LEAST_BYTES_A_SECOND: f64 = 400.0;

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    bytes_a_second: f64,
}

impl Pace {
    /// The pace is at least that of the run's fastest turn.
    pub(crate) fn of(turns: &[Turn]) -> Self {
        let pace =
            |turn: &Turn| Some(bytes_from(turn, 0) / turn.seconds.filter(|&time| time > 0.0)?);
        let paces = turns.iter().filter(|turn| turn.speaker == Speaker::Actor).filter_map(pace);
        Self { bytes_a_second: paces.fold(LEAST_BYTES_A_SECOND, f64::max) }
    }

    /// Returns how long before the turn's end each of its calls was complete, but for the last.
    pub(crate) fn leads(self, turn: &Turn) -> Vec<Duration> {
        let lead = |next: usize| {
            let logged = turn.actions[next - 1].seconds_before_end;
            logged.unwrap_or_else(|| bytes_from(turn, next) / self.bytes_a_second)
        };
        (1..turn.actions.len()).map(lead).map(Duration::from_secs_f64).collect()
    }
}

fn bytes_from(turn: &Turn, first: usize) -> f64 {
    turn.calls().skip(first).map(|call| call.arguments_text().len() as f64).sum()
}

#[cfg(test)]
mod tests {
    use runahead_trajectory::{Action, Call};

    use super::*;

    #[test]
    fn a_call_is_complete_when_its_log_says_or_else_as_late_as_is_likely() {
        let action = Action::new(Call::new("write", "x".repeat(798).into()), None);
        let mut turn = Turn { actions: vec![action; 3], seconds: Some(60.0), ..Turn::default() };
        let leads = |turn: &Turn| Pace::of(std::slice::from_ref(turn)).leads(turn);
        assert_eq!(leads(&turn), [4, 2].map(Duration::from_secs));
        turn.seconds = Some(3.0);
        assert_eq!(leads(&turn), [2, 1].map(Duration::from_secs));
        turn.actions[0].seconds_before_end = Some(3.0);
        assert_eq!(leads(&turn), [3, 1].map(Duration::from_secs));
    }
}
