//! Decides whether two contents differ only as serial runs differ among themselves. docs/audit.md
//! gives the rules in words.

mod bytecode;
mod bytes;
mod clock;
mod duration;
mod lines;
mod tokens;
mod wildcard;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub(crate) use duration::lines_with_durations;
pub(crate) use lines::compare_text;

/// A longer content is compared byte by byte, even if it is text.
const LONGEST_TEXT: usize = 64 << 20;

/// A reason for which a difference is not held against the verifier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Excuse {
    BeforeSpeculation,
    EqualToASerialRun,
    PrintedDuration,
    ClockReading,
    VaryingTokens,
    VaryingLines,
    LineOrder,
    EntryOrder,
    VaryingBytes,
    RandomName,
    ChosenMtime,
    MtimeOrder,
    Inherited,
    BackgroundProcess,
}

impl std::fmt::Display for Excuse {
    /// Writes the name that logs use.
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(to)
    }
}

/// The ways in which a content can depart from what the serial runs have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Departure {
    Missing,
    /// It lacks a line that every serial run prints word for word.
    MissingConstant,
    Extra,
    Order,
    Value,
}

/// A difference that the serial runs so far do not explain.
#[derive(Debug, Clone)]
pub(crate) struct Mismatch {
    pub(crate) departures: BTreeSet<Departure>,
    pub(crate) evidence: String,
}

impl Mismatch {
    pub(crate) fn new(departure: Departure, evidence: String) -> Self {
        Self { departures: [departure].into(), evidence }
    }

    pub(crate) fn is_only_order(&self) -> bool {
        self.departures.iter().eq(&[Departure::Order])
    }
}

/// The excuses that cover every difference. There are none if the contents are equal.
pub(crate) type Comparison = Result<BTreeSet<Excuse>, Mismatch>;

/// What one serial run produced.
pub(crate) struct Sample<'a, T: ?Sized> {
    pub(crate) content: &'a T,
    /// A clock reading in this span was taken by that run, and may be any other in the speculation.
    pub(crate) fresh_clock: &'a Range<SystemTime>,
}

pub(crate) struct Rules {
    /// When the replay ran: both arms, and all reruns.
    pub(crate) window: Range<SystemTime>,
    /// It is false where a report of a duration may have been copied from a file.
    pub(crate) excuses_durations: bool,
}

/// Compares the contents of a file. `serial` is not empty.
pub(crate) fn compare_file(
    path: &str,
    found: &[u8],
    serial: &[Sample<'_, [u8]>],
    rules: &Rules,
) -> Comparison {
    if let Some(code) = path.ends_with(".pyc").then(|| bytecode::digest(found)).flatten() {
        let codes = Vec::from_iter(serial.iter().map(|sample| bytecode::digest(sample.content)));
        let other_code =
            || Mismatch::new(Departure::Value, "it holds other code than in a serial run".into());
        return equal_sample(&Some(code), &codes).ok_or_else(other_code);
    }
    let found = unpacked(found);
    let contents = Vec::from_iter(serial.iter().map(|sample| unpacked(sample.content)));
    if let Some(excuses) = equal_sample(&found, &contents) {
        return Ok(excuses);
    }
    let samples = contents.iter().zip(serial);
    let texts = samples.clone().map(|(content, Sample { fresh_clock, .. })| {
        Some(Sample { content: as_text(content)?, fresh_clock })
    });
    match as_text(&found).zip(texts.collect::<Option<Vec<_>>>()) {
        Some((found, texts)) => compare_text(found, &texts, rules),
        None => {
            let samples = samples.map(|(content, it)| Sample { content: &content[..], ..*it });
            bytes::compare(&found, &Vec::from_iter(samples), rules)
        }
    }
}

/// Says whether all the serial runs gave this very value, or only some. It is `None` if none did.
pub(crate) fn equal_sample<T: PartialEq>(found: &T, serial: &[T]) -> Option<BTreeSet<Excuse>> {
    match serial.iter().filter(|sample| *sample == found).count() {
        0 => None,
        count if count == serial.len() => Some(BTreeSet::new()),
        _ => Some([Excuse::EqualToASerialRun].into()),
    }
}

/// In a gzip file, one changed byte of the content changes all those after it.
fn unpacked(bytes: &[u8]) -> Cow<'_, [u8]> {
    const LONGEST: usize = 1 << 30;
    let mut content = Vec::new();
    let mut reader = flate2::read::MultiGzDecoder::new(bytes).take(LONGEST as u64);
    match reader.read_to_end(&mut content) {
        Ok(1..LONGEST) => content.into(),
        _ => bytes.into(),
    }
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| text.len() <= LONGEST_TEXT && !text.contains('\0'))
}
