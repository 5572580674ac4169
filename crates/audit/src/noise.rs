//! Decides whether two contents differ only as serial runs differ among themselves. docs/audit.md
//! gives the rules in words.

mod bytecode;
mod bytes;
mod clock;
mod comparison;
mod duration;
mod lines;
mod tokens;
mod wildcard;

use std::borrow::Cow;
use std::io::Read;

pub use comparison::Excuse;
pub(crate) use comparison::{Comparison, Departure, Mismatch, Rules, Sample, equal_sample};
pub(crate) use duration::lines_with_durations;
pub(crate) use lines::compare_text;

/// A longer content is compared byte by byte, even if it is text.
const LONGEST_TEXT: usize = 64 << 20;

/// Compares the contents of a file. `serial` must not be empty.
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
            let samples = samples.map(|(content, run)| Sample { content: &content[..], ..*run });
            bytes::compare(&found, &Vec::from_iter(samples), rules)
        }
    }
}

/// Unpacks a gzip file, because one changed byte of its content changes all the packed bytes after
/// it. Any other file is returned as it is.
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
