//! The values that flags take, and flags that come from a file.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use clap::builder::RangedU64ValueParser;
use toml::Value;

use crate::text;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum History {
    Full,
    CallsOnly,
}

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

pub(crate) fn share(text: &str) -> Result<f64, &'static str> {
    not_negative(text).ok().filter(|&it| it <= 1.0).ok_or("it must be a number from 0 to 1")
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("it must be NAME=VALUE")
}

/// Parses the flags that a TOML file's keys name, and then those of the command line.
pub(crate) fn with_file<T: Parser>(
    path: &Path,
    given: impl Iterator<Item = OsString>,
) -> Result<T> {
    let from_file = text::read(path, |text| {
        let mut table: toml::Table = text.parse()?;
        let format = table.remove("format");
        ensure!(format.is_none_or(|it| it == 1.into()), "this runahead reads only format 1");
        let words = Vec::from_iter([String::new()].into_iter().chain(spelt(&table)));
        // What a flag needs beside it may come from the command line.
        match T::try_parse_from(&words)
            .err()
            .filter(|it| it.kind() != clap::error::ErrorKind::MissingRequiredArgument)
        {
            Some(error) => Err(complaint(&error)),
            None => Ok(words),
        }
    })?;
    T::try_parse_from(from_file.into_iter().map(OsString::from).chain(given))
        .map_err(|it| complaint(&it))
}

/// A list repeats its flag, and a table gives it `name=value` pairs, or JSON where the flag is a body.
pub(crate) fn spelt(table: &toml::Table) -> Vec<String> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let words = |(key, value): (&String, &Value)| {
        let flag = format!("--{}", key.replace('_', "-"));
        let values = match value {
            Value::Boolean(is_set) => return Vec::from_iter(is_set.then_some(flag)),
            Value::Array(values) => values.iter().map(plain).collect(),
            Value::Table(_) if flag.ends_with("-body") => {
                vec![serde_json::json!(value).to_string()]
            }
            Value::Table(pairs) => {
                pairs.iter().map(|(name, it)| format!("{name}={}", plain(it))).collect()
            }
            _ => vec![plain(value)],
        };
        values.iter().map(|value| format!("{flag}={value}")).collect()
    };
    table.iter().flat_map(words).collect()
}

/// clap's message, without its advice on usage.
pub(crate) fn complaint(error: &clap::Error) -> anyhow::Error {
    let text = error.to_string();
    anyhow!("{}", text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
}
