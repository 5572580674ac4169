//! Durations, as logs state them or as their timestamps imply them.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{Speaker, Turn};

const MAX_SECONDS: f64 = 30.0 * 24.0 * 3600.0;

/// A duration that a log states outright.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds(pub f64);

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        if (0.0..=MAX_SECONDS).contains(&seconds) {
            Ok(Self(seconds))
        } else {
            Err(format!("a duration must be between 0 and 30 days, not {seconds:?} s"))
        }
    }
}

impl From<Seconds> for f64 {
    fn from(seconds: Seconds) -> Self {
        seconds.0
    }
}

/// An ISO 8601 timestamp, in seconds since the epoch.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct IsoTime(pub f64);

impl TryFrom<String> for IsoTime {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Only differences matter, so any zone serves for a time that names none.
        let local = || TimeZone::UTC.to_timestamp(text.parse()?);
        match text.parse::<jiff::Timestamp>().or_else(|_| local()) {
            Ok(time) => Ok(Self(time.as_duration().as_secs_f64())),
            Err(_) => Err(format!("{text:?} is not an ISO 8601 timestamp")),
        }
    }
}

/// The time between two clock readings; none if one is missing or the clock stepped back.
pub(crate) fn gap(from: Option<f64>, to: Option<f64>) -> Result<Option<f64>, String> {
    let Some((from, to)) = from.zip(to) else { return Ok(None) };
    // Below a microsecond, a difference of epoch seconds is rounding error.
    let seconds = ((to - from) * 1e6).round() / 1e6;
    if seconds.abs() > MAX_SECONDS {
        return Err("more than 30 days from the timestamp before it".into());
    }
    Ok((seconds >= 0.0).then_some(seconds))
}

pub(crate) fn median_latency(turns: &[Turn]) -> Option<f64> {
    let actor_turns = turns.iter().filter(|turn| turn.speaker == Speaker::Actor);
    let mut known: Vec<f64> = actor_turns.filter_map(|turn| turn.seconds).collect();
    known.sort_by(f64::total_cmp);
    let upper = known.get(known.len() / 2)?;
    Some(upper.midpoint(known[(known.len() - 1) / 2]))
}

/// Gives the run's median to each actor turn without a time, unless no turn has one.
pub(crate) fn estimate_missing(turns: &mut [Turn]) {
    let Some(median) = median_latency(turns) else { return };
    for turn in turns {
        if turn.speaker == Speaker::Actor && turn.seconds.is_none() {
            turn.seconds = Some(median);
            turn.seconds_estimated = true;
        }
    }
}
