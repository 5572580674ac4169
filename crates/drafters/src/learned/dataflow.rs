//! Learns where arguments come from, and so guesses calls about customers and files never seen.
//!
//! Each hole of a template has a log-linear model over the traits of the values in reach.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::derivation::Derivation;
use super::model::{Example, Support};
use super::templates::Template;
use super::tokens::{self, Key, key};
use super::values::{Value, Values};

const TEMPLATES: usize = 160;
const DERIVATIONS: usize = 5;
const EPOCHS: usize = 8;
const RATE: f32 = 0.25;

#[derive(Default)]
pub(super) struct Dataflow {
    pub(super) templates: Vec<(Key, Template)>,
    slots: FxHashMap<Key, Slot>,
    weights: FxHashMap<Key, f32>,
}

#[derive(Default)]
struct Slot {
    forms: FxHashSet<Key>,
    derivations: Vec<Derivation>,
}

/// A value that could fill a hole. It may be derived from several paths, and has each one's traits.
pub(super) struct Choice<'a> {
    pub(super) source: &'a Value<'a>,
    pub(super) derivation: Option<&'a Derivation>,
}

impl<'a> Choice<'a> {
    pub(super) fn text(&self) -> Cow<'a, str> {
        let text = self.source.text;
        self.derivation.and_then(|it| it.apply(text)).map_or(Cow::Borrowed(text), Cow::Owned)
    }

    pub(super) fn traits(&self) -> impl Iterator<Item = usize> {
        self.source.traits.iter().map(|&it| usize::from(it))
    }
}

impl Dataflow {
    pub(super) fn train(examples: &[&Example]) -> Self {
        let mut dataflow = Self { templates: recurring(examples), ..Self::default() };
        let kept: FxHashSet<Key> = dataflow.templates.iter().map(|it| it.0).collect();
        let mut derivations: FxHashMap<Key, BTreeMap<&Derivation, Support>> = FxHashMap::default();
        let holes = |example: &'_ Example| {
            Vec::from_iter(
                example
                    .holes
                    .iter()
                    .enumerate()
                    .filter(|(_, it)| kept.contains(&it.template))
                    .map(|it| it.0),
            )
        };
        for example in examples {
            for hole in holes(example).into_iter().map(|it| &example.holes[it]) {
                dataflow
                    .slots
                    .entry(hole.slot)
                    .or_default()
                    .forms
                    .extend(hole.is_mentioned.then(|| tokens::form(&hole.filling)));
                hole.derivations.iter().for_each(|it| {
                    derivations
                        .entry(hole.slot)
                        .or_default()
                        .entry(it)
                        .or_default()
                        .add(example.group)
                });
            }
        }
        for (slot, derivations) in derivations {
            let derivations =
                Support::commonest(derivations, DERIVATIONS).into_iter().cloned().collect();
            dataflow.slots.entry(slot).or_default().derivations = derivations;
        }
        let mut lessons = Lessons::default();
        for example in examples.iter().filter(|it| !holes(it).is_empty()) {
            let (values, mut taught) = (Values::new(&example.history), FxHashSet::default());
            for hole in holes(example)
                .into_iter()
                .map(|it| &example.holes[it])
                .filter(|it| taught.insert((it.slot, &it.filling)))
            {
                let choices = dataflow.choices(hole.slot, &values);
                lessons.add(choices.iter().map(|choice| {
                    let features = features(hole.slot, choice.derivation, &values);
                    (choice.text() == hole.filling, choice.traits().flat_map(features))
                }));
            }
        }
        dataflow.weights = lessons.learn();
        dataflow
    }

    pub(super) fn weight(&self, feature: Key) -> f32 {
        self.weights.get(&feature).copied().unwrap_or(0.0)
    }

    pub(super) fn choices<'a>(&'a self, slot: Key, values: &'a Values<'a>) -> Vec<Choice<'a>> {
        let Some(slot) = self.slots.get(&slot) else { return Vec::new() };
        let fitting = values.all.iter().filter(|value| slot.forms.contains(&value.form));
        let plain = fitting.take(80).map(|source| Choice { source, derivation: None });
        let derived = slot.derivations.iter().flat_map(|way| {
            values.paths(way.depth()).map(move |source| Choice { source, derivation: Some(way) })
        });
        plain.chain(derived).collect()
    }
}

/// From a trait's number to its two features: it counts for holes in general, and for this one.
pub(super) fn features(
    slot: Key,
    derivation: Option<&Derivation>,
    values: &Values<'_>,
) -> impl Fn(usize) -> [Key; 2] {
    let offsets = [key(derivation.is_some()), key((slot, derivation))];
    move |number| offsets.map(|it| it.wrapping_add(values.traits[number]))
}

/// The templates that several groups of runs have filled in several ways.
fn recurring(examples: &[&Example]) -> Vec<(Key, Template)> {
    let mut seen: BTreeMap<Key, (&Template, Support, Key, bool)> = BTreeMap::new();
    for example in examples {
        for template in &example.templates {
            let (_, support, first, varies) = seen.entry(key(template)).or_insert((
                template,
                Support::default(),
                example.calls,
                false,
            ));
            support.add(example.group);
            *varies |= *first != example.calls;
        }
    }
    let varied = seen.iter().filter(|(_, it)| it.3).map(|(&id, it)| (id, it.1));
    Support::commonest(varied, TEMPLATES).into_iter().map(|id| (id, seen[&id].0.clone())).collect()
}

/// Choices among values, with their features numbered for speed.
#[derive(Default)]
struct Lessons {
    numbers: FxHashMap<Key, u32>,
    lessons: Vec<Vec<(bool, Vec<u32>)>>,
}

impl Lessons {
    fn add(&mut self, choices: impl Iterator<Item = (bool, impl Iterator<Item = Key>)>) {
        let mut number = |feature| {
            let next = self.numbers.len() as u32;
            *self.numbers.entry(feature).or_insert(next)
        };
        let lesson: Vec<_> = choices
            .map(|(is_right, features)| (is_right, features.map(&mut number).collect()))
            .collect();
        if lesson.iter().any(|it| it.0) {
            self.lessons.push(lesson);
        }
    }

    /// Maximises the chance of the right value with AdaGrad.
    fn learn(self) -> FxHashMap<Key, f32> {
        let (mut weights, mut energy) =
            (vec![0.0f32; self.numbers.len()], vec![1.0f32; self.numbers.len()]);
        let mut gradient = weights.clone();
        for lesson in std::iter::repeat_n(&self.lessons, EPOCHS).flatten() {
            let mut chances: Vec<f32> = lesson
                .iter()
                .map(|(_, features)| features.iter().map(|&it| weights[it as usize]).sum())
                .collect();
            softmax(&mut chances);
            let right: f32 = lesson.iter().zip(&chances).filter(|it| it.0.0).map(|it| it.1).sum();
            let errors = lesson.iter().zip(&chances).map(|((is_right, features), chance)| {
                (features, chance - if *is_right { chance / right.max(1e-20) } else { 0.0 })
            });
            let errors: Vec<_> = errors.filter(|it| it.1.abs() > 1e-3).collect();
            errors.iter().for_each(|(features, error)| {
                features.iter().for_each(|&it| gradient[it as usize] += error)
            });
            for feature in errors.iter().flat_map(|it| it.0).map(|&it| it as usize) {
                let step = std::mem::take(&mut gradient[feature]);
                if step != 0.0 {
                    energy[feature] += step * step;
                    weights[feature] -=
                        RATE * (step + 0.02 * weights[feature]) / energy[feature].sqrt();
                }
            }
        }
        let learned =
            self.numbers.into_iter().map(|(feature, number)| (feature, weights[number as usize]));
        learned.filter(|it| it.1.abs() > 0.01).collect()
    }
}

pub(super) fn softmax(scores: &mut [f32]) {
    let top = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - top).exp());
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}

#[cfg(test)]
mod tests {
    use runahead_trajectory::Turn;

    use super::super::{Digest, History};
    use super::*;

    #[test]
    fn a_module_name_shares_no_weight_with_the_path_that_it_comes_from() {
        let mut history = History::new(None);
        let turn = Turn { text: "I will mend src/one.py".into(), ..Turn::default() };
        history.push(Digest::new(turn.into()).into());
        let values = Values::new(&history);
        let whole = Derivation::Dotted { skip: 0, cut: 0 };
        let [plain, derived] = [None, Some(&whole)].map(|way| features(7, way, &values)(0));
        assert!(plain.iter().all(|it| !derived.contains(it)));
    }
}
