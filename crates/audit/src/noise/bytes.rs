//! Compares a binary file with those of serial runs, byte by byte.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use super::comparison::{Comparison, Departure, Excuse, Mismatch, Rules, Sample};

/// A file may be random throughout if it is no longer than a key. A longer one that varies in most
/// of its bytes is compressed or encrypted, and could hide anything.
const LONGEST_KEY: usize = 64;

pub(super) fn compare(found: &[u8], serial: &[Sample<'_, [u8]>], rules: &Rules) -> Comparison {
    let mismatch = |evidence| Err(Mismatch::new(Departure::Value, evidence));
    let alike = Vec::from_iter(serial.iter().filter(|sample| sample.content.len() == found.len()));
    let Some(first) = alike.first() else {
        let length = serial[0].content.len();
        return mismatch(format!("it has {} bytes, but {length} in a serial run", found.len()));
    };
    let varies = |at: usize| alike.iter().any(|sample| sample.content[at] != first.content[at]);
    let (mut excuses, mut varying) = (BTreeSet::new(), 0);
    for at in (0..found.len()).filter(|&at| found[at] != first.content[at]) {
        if varies(at) || digits_around(at, found, first.content).any(varies) {
            excuses.insert(Excuse::VaryingBytes);
            varying += 1;
        } else if is_in_clock_reading(at, found, first, rules) {
            excuses.insert(Excuse::ClockReading);
        } else {
            let (own, other) = (excerpt(found, at), excerpt(first.content, at));
            let contrast = format!("\"{own}\", but \"{other}\" in a serial run");
            return mismatch(format!("from byte {at} it has {contrast}"));
        }
    }
    match varying > LONGEST_KEY.max(found.len() / 2) {
        true => mismatch(format!("{varying} of its {} bytes vary", found.len())),
        false => Ok(excuses),
    }
}

/// Returns the span of the ASCII number or time of day that both contents have around a position.
fn digits_around(at: usize, one: &[u8], other: &[u8]) -> Range<usize> {
    const LONGEST: usize = 24;
    let is_digit =
        |at: &usize| [one[*at], other[*at]].iter().all(|byte| b"0123456789.:".contains(byte));
    let after = (at..one.len()).take(LONGEST).take_while(is_digit).count();
    let before = (0..at).rev().take(LONGEST).take_while(is_digit).count();
    if after == 0 { 0..0 } else { at - before..at + after }
}

/// Says whether the position lies in a number that is a time of the replay in both contents.
fn is_in_clock_reading(at: usize, found: &[u8], serial: &Sample<'_, [u8]>, rules: &Rules) -> bool {
    let is_within = |seconds: f64, span: &Range<SystemTime>| {
        let since =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        (since(span.start).floor()..=since(span.end)).contains(&seconds)
    };
    let mut fields = [4, 8].into_iter().flat_map(|width| {
        (at.saturating_sub(width - 1)..=at).map(move |start| start..start + width)
    });
    fields.any(|field| {
        let Some((own, other)) = found.get(field.clone()).zip(serial.content.get(field)) else {
            return false;
        };
        let mut readings = as_seconds(own).into_iter().zip(as_seconds(other));
        readings.any(|(own, other)| {
            is_within(own, &rules.window) && is_within(other, serial.fresh_clock)
        })
    })
}

/// Returns every time that the bytes could stand for, in seconds since 1970. They are read in both
/// byte orders, as a float and as a count of seconds or of a finer unit.
fn as_seconds(bytes: &[u8]) -> Vec<f64> {
    let number = |sum: u64, byte: &u8| sum << 8 | u64::from(*byte);
    let numbers = [bytes.iter().fold(0, number), bytes.iter().rev().fold(0, number)];
    let counts = numbers.map(|number| [1.0, 1e3, 1e6, 1e9].map(|unit| number as f64 / unit));
    counts.into_iter().flatten().chain(numbers.map(f64::from_bits)).collect()
}

fn excerpt(bytes: &[u8], at: usize) -> String {
    bytes[at..bytes.len().min(at + 16)].escape_ascii().to_string()
}
