//! Parsers for the numbers that flags take.

use clap::builder::RangedU64ValueParser;

pub(crate) fn between(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

pub(crate) fn not_negative(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it| (0.0..=1e6).contains(it))
        .ok_or("it must be a number from 0 to 1000000")
}

pub(crate) fn positive(text: &str) -> Result<f64, &'static str> {
    not_negative(text)
        .ok()
        .filter(|&it| it > 0.0)
        .ok_or("it must be a number above 0, and at most 1000000")
}
