//! Turns calls into templates, which have holes where an argument came from the history.

use runahead_trajectory::Call;
use serde_json::Value;

use super::tokens::{self, Key, key};
use super::values::Values;

/// Marks a hole while a call is taken apart. It is from Unicode's private use area.
const HOLE: char = '\u{e000}';

/// Longer arguments, such as the text of a file, never recur, so they get no template.
const LONGEST: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Template {
    name: String,
    /// The pieces are the arguments' JSON text, split at the holes.
    pieces: Vec<String>,
    /// The turn makes this call once for each value of a list.
    pub(super) is_for_each: bool,
}

/// A fit is a template that matches a turn, with the texts that filled its holes, call after call.
type Fit = (Template, Vec<String>);

impl Template {
    /// Yields the slot of each hole. Holes for the same field of the same tool, or after the same
    /// words, share a slot and so are filled alike.
    pub(super) fn slots(&self) -> impl Iterator<Item = Key> {
        self.pieces[..self.pieces.len() - 1].iter().map(|before| {
            let field = before.rsplit([',', '{']).next().filter(|_| before.ends_with('"'));
            key((&self.name, field.unwrap_or(before)))
        })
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

/// Returns every way of seeing a turn's calls as a template filled from `values`.
pub(super) fn fits(calls: &[&Call], values: &Values<'_>) -> Vec<Fit> {
    let Some((first, others)) = calls.split_first() else { return Vec::new() };
    let mut fits = fits_of_call(first, values);
    for call in others {
        let more = fits_of_call(call, values);
        fits.retain_mut(|(template, fillings)| {
            let same = more.iter().find(|(other, texts)| other == template && texts.len() == 1);
            same.inspect(|(_, texts)| fillings.extend_from_slice(texts)).is_some()
        });
    }
    fits.iter_mut().for_each(|(template, _)| template.is_for_each = !others.is_empty());
    fits
}

fn fits_of_call(call: &Call, values: &Values<'_>) -> Vec<Fit> {
    if call.arguments_text().len() > LONGEST || call.arguments_text().contains(HOLE) {
        return Vec::new();
    }
    let mut known: Vec<String> = Vec::new();
    rewrite(&mut call.arguments().clone(), &mut |text| {
        if values.has(text) || values.derivations(text).next().is_some() {
            known.push(text.into());
        }
        false
    });
    // Only many runs can show which known values are a fixed part of the template. So a call with
    // up to four of them also gets a template for each one and each pair. A subset is a bit mask.
    let all = (1u32 << known.len().min(16)) - 1;
    let subsets = (1..all).take_while(|_| known.len() <= 4).filter(|mask| mask.count_ones() <= 2);
    let fit = |subset: u32| {
        let (mut arguments, mut fillings, mut number) = (call.arguments().clone(), Vec::new(), 0);
        rewrite(&mut arguments, &mut |text| {
            let is_next = known.get(number).is_some_and(|next| next == text);
            let is_hole = is_next && number < 16 && subset >> number & 1 == 1;
            number += usize::from(is_next);
            fillings.extend(is_hole.then(|| text.to_owned()));
            is_hole
        });
        let pieces = arguments.to_string().split(HOLE).map(String::from).collect();
        (Template { name: call.name().into(), pieces, is_for_each: false }, fillings)
    };
    subsets.chain(Some(all).filter(|&all| all > 0)).map(fit).collect()
}

/// Replaces by [`HOLE`] each string that `is_hole` accepts. In any other string with several words,
/// it does the same for each word but the first and the options.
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

#[cfg(test)]
mod tests {
    use runahead_trajectory::Turn;
    use serde_json::json;

    use super::super::tests::{fetch, history, shell, user};
    use super::*;

    fn fits_after(request: &str, turn: Turn) -> Vec<Fit> {
        fits(&Vec::from_iter(turn.calls()), &Values::new(&history([user(request)])))
    }

    #[test]
    fn each_known_value_may_be_a_hole_or_a_fixed_part() {
        let fits = fits_after("use a.rs, b.rs and Copy", shell("Copy a.rs b.rs c.rs", ""));
        let filled = fits.iter().map(|(template, _)| template.fill(&["X", "Y"]).unwrap());
        let expected = ["Copy X b.rs c.rs", "Copy a.rs X c.rs", "Copy X Y c.rs"];
        assert_eq!(Vec::from_iter(filled), expected.map(Call::bash));
        assert!(fits_after("nothing", shell("Copy a.rs", "")).is_empty());
    }

    #[test]
    fn a_filling_is_escaped() {
        let (template, _) = &fits_after("AB12", fetch(&["AB12"]))[0];
        assert_eq!(template.fill(&["a\"b"]), Some(Call::new("fetch", json!({ "id": "a\"b" }))));
    }

    #[test]
    fn several_calls_fit_only_a_template_that_they_all_share() {
        let (template, fillings) = &fits_after("AB12 CD34", fetch(&["AB12", "CD34"]))[0];
        assert!(template.is_for_each && *fillings == ["AB12", "CD34"]);
        assert!(fits_after("AB12", fetch(&["AB12", "CD34"])).is_empty());
    }

    #[test]
    fn a_field_has_one_slot_whatever_stands_before_it() {
        let slot = |pieces: [&str; 2]| {
            let pieces = pieces.map(String::from).into();
            Template { name: "fetch".into(), pieces, is_for_each: false }.slots().next()
        };
        assert_eq!(slot([r#"{"id":""#, r#""}"#]), slot([r#"{"all":1,"id":""#, r#""}"#]));
        assert_ne!(slot([r#"{"id":""#, r#""}"#]), slot([r#"{"to":""#, r#""}"#]));
    }
}
