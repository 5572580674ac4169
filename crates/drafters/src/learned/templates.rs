//! Calls with holes where their arguments came from somewhere in the history.

use runahead_trajectory::Call;
use serde_json::Value;

use super::derivation::Derivation;
use super::tokens::{self, Key, key};
use super::values::Values;

/// Marks a hole while a call is taken apart. It is from Unicode's private use area.
const HOLE: char = '\u{e000}';

/// Longer arguments, such as the text of a file, never recur.
const LONGEST: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Template {
    name: String,
    /// The arguments' JSON, around the holes.
    pieces: Vec<String>,
    /// The turn makes this call once for each value of a list.
    pub(super) is_for_each: bool,
}

/// A template that a turn fits, and what filled its holes, call after call.
pub(super) struct Fit {
    pub(super) template: Template,
    pub(super) fillings: Vec<String>,
}

impl Template {
    pub(super) fn holes(&self) -> usize {
        self.pieces.len() - 1
    }

    /// Holes for the same field of the same tool, or after the same words, are filled alike.
    pub(super) fn slot(&self, hole: usize) -> Key {
        let before = &self.pieces[hole];
        key((
            &self.name,
            if before.ends_with('"') {
                before.rsplit([',', '{']).next().unwrap_or(before)
            } else {
                before
            },
        ))
    }

    pub(super) fn fill(&self, fillings: &[&str]) -> Option<Call> {
        let mut text = self.pieces[0].clone();
        for (filling, piece) in fillings.iter().zip(&self.pieces[1..]) {
            let quoted = Value::from(*filling).to_string();
            text.extend([&quoted[1..quoted.len() - 1], piece]);
        }
        Some(Call::new(&self.name, serde_json::from_str(&text).ok()?))
    }
}

/// Every way of seeing a turn's calls as a template filled from `values`.
pub(super) fn fits(calls: &[&Call], values: &Values<'_>) -> Vec<Fit> {
    let Some((first, others)) = calls.split_first() else { return Vec::new() };
    let mut fits = fits_of_call(first, values);
    for call in others {
        let more = fits_of_call(call, values);
        fits.retain_mut(|fit| {
            let same = more.iter().find(|it| it.template == fit.template && it.fillings.len() == 1);
            same.inspect(|same| fit.fillings.extend(same.fillings.clone())).is_some()
        });
    }
    fits.iter_mut().for_each(|fit| fit.template.is_for_each = !others.is_empty());
    fits
}

fn fits_of_call(call: &Call, values: &Values<'_>) -> Vec<Fit> {
    if call.arguments_text().len() > LONGEST || call.arguments_text().contains(HOLE) {
        return Vec::new();
    }
    let is_known = |text: &str| {
        values.has(text)
            || values.paths(0).any(|path| !Derivation::between(path.text, text).is_empty())
    };
    let mut known: Vec<String> = Vec::new();
    rewrite(&mut call.arguments().clone(), &mut |text| {
        if is_known(text) {
            known.push(text.into());
        }
        false
    });
    // Which of the known values are part of the template itself shows only across many runs.
    let all = (1u32 << known.len().min(16)) - 1;
    let subsets = (1..=all)
        .take(if known.len() <= 4 { usize::MAX } else { 0 })
        .filter(|it| it.count_ones() <= 2 && *it != all);
    let fit = |subset: u32| {
        let (mut arguments, mut fillings, mut number) = (call.arguments().clone(), Vec::new(), 0);
        rewrite(&mut arguments, &mut |text| {
            let is_next = known.get(number).is_some_and(|it| it == text);
            let is_hole = is_next && number < 16 && subset >> number & 1 == 1;
            number += usize::from(is_next);
            fillings.extend(is_hole.then(|| text.to_owned()));
            is_hole
        });
        let pieces = arguments.to_string().split(HOLE).map(String::from).collect();
        Fit {
            template: Template { name: call.name().into(), pieces, is_for_each: false },
            fillings,
        }
    };
    subsets.chain(Some(all).filter(|&all| all > 0)).map(fit).collect()
}

/// Offers each string to `is_hole`, or each word after the first of a string with several.
fn rewrite(value: &mut Value, is_hole: &mut impl FnMut(&str) -> bool) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| rewrite(field, is_hole)),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, is_hole)),
        Value::String(text) if is_hole(text) => *text = HOLE.into(),
        Value::String(text) if text.contains(' ') => {
            let pieces = text.split(' ').enumerate().map(|(number, piece)| {
                match tokens::words(piece).next() {
                    Some(word) if number > 0 && !word.starts_with('-') && is_hole(word) => {
                        piece.replacen(word, &HOLE.to_string(), 1)
                    }
                    _ => piece.into(),
                }
            });
            *text = Vec::from_iter(pieces).join(" ");
        }
        _ => {}
    }
}
