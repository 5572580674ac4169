//! Learns where arguments come from, and so guesses calls about customers and files never seen.
//!
//! Each hole of a template has a log-linear model over the traits of the values in reach.

use std::borrow::Cow;
use std::collections::BTreeMap;

use runahead_trajectory::Call;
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

/// How many ways of filling one template are proposed.
const FILLINGS: usize = 4;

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
struct Choice<'a> {
    source: &'a Value<'a>,
    derivation: Option<&'a Derivation>,
}

impl<'a> Choice<'a> {
    fn text(&self) -> Cow<'a, str> {
        let text = self.source.text;
        self.derivation.and_then(|it| it.apply(text)).map_or(Cow::Borrowed(text), Cow::Owned)
    }

    fn traits(&self) -> impl Iterator<Item = usize> {
        self.source.trait_numbers.iter().map(|&it| usize::from(it))
    }
}

/// One of the likeliest for a hole.
struct Filling<'a> {
    text: Cow<'a, str>,
    source: &'a Value<'a>,
    chance: f32,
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

    /// The likeliest turns that fit a template, each with its chance given that one does.
    pub(super) fn fill(&self, template: &Template, values: &Values<'_>) -> Vec<(Vec<Call>, f32)> {
        let ranked: Vec<_> =
            (0..template.holes()).map(|hole| self.rank(template.slot(hole), values)).collect();
        if template.is_for_each {
            let each = |Filling { source, chance, .. }: &Filling<'_>| {
                let calls: Option<Vec<_>> =
                    values.rest_of_list(source).iter().map(|it| template.fill(&[it])).collect();
                calls.filter(|calls| (2..=12).contains(&calls.len())).map(|calls| (calls, *chance))
            };
            return ranked[0].iter().filter_map(each).take(1).collect();
        }
        let mut beam: Vec<(Vec<&str>, f32)> = vec![(Vec::new(), 1.0)];
        for fillings in &ranked {
            let extend = |(so_far, chance): &(Vec<_>, f32)| {
                let unused = fillings.iter().filter(|it| !so_far.contains(&&*it.text));
                Vec::from_iter(
                    unused.map(|it| ([&so_far[..], &[&*it.text]].concat(), chance * it.chance)),
                )
            };
            beam = beam.iter().flat_map(extend).collect();
            beam.sort_by(|a, b| b.1.total_cmp(&a.1));
            beam.truncate(FILLINGS);
        }
        beam.into_iter()
            .filter_map(|(fillings, chance)| Some((vec![template.fill(&fillings)?], chance)))
            .collect()
    }

    fn rank<'a>(&'a self, slot: Key, values: &'a Values<'a>) -> Vec<Filling<'a>> {
        let choices = self.choices(slot, values);
        let mut chances = Vec::with_capacity(choices.len());
        for alike in choices.chunk_by(|a, b| a.derivation == b.derivation) {
            // Most traits are shared by many values, and an array is far quicker than the weights.
            let mut known = vec![None; values.traits.len()];
            let features = features(slot, alike[0].derivation, values);
            let weight = |feature| self.weights.get(&feature).copied().unwrap_or(0.0);
            let mut weigh = |number: usize| -> f32 {
                *known[number].get_or_insert_with(|| features(number).map(weight).iter().sum())
            };
            chances.extend(alike.iter().map(|it| it.traits().map(&mut weigh).sum::<f32>()));
        }
        softmax(&mut chances);
        let mut ranked = Vec::from_iter(choices.iter().zip(chances).filter(|it| it.1 > 0.004));
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut merged: Vec<Filling<'_>> = Vec::new();
        for (choice, chance) in ranked {
            let text = choice.text();
            match merged.iter_mut().find(|it| it.text == text) {
                Some(same) => same.chance += chance,
                None => merged.push(Filling { text, source: choice.source, chance }),
            }
        }
        merged.sort_by(|a, b| b.chance.total_cmp(&a.chance));
        merged.truncate(FILLINGS);
        merged
    }

    fn choices<'a>(&'a self, slot: Key, values: &'a Values<'a>) -> Vec<Choice<'a>> {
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
fn features(
    slot: Key,
    derivation: Option<&Derivation>,
    values: &Values<'_>,
) -> impl Fn(usize) -> [Key; 2] {
    let derivation = derivation.map_or(0, key);
    let offsets = [key(derivation.min(1)), key((slot, derivation))];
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
