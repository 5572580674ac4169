//! Fills templates with the values of one history, by the weights that `dataflow` has learned.

use std::borrow::Cow;

use runahead_trajectory::Call;
use rustc_hash::FxHashMap;

use super::dataflow::{Dataflow, features, softmax};
use super::templates::Template;
use super::tokens::Key;
use super::values::{Value, Values};

/// How many ways of filling one template are proposed.
const FILLINGS: usize = 4;

/// Keeps what the templates of one draft have in common.
pub(super) struct Filler<'a> {
    dataflow: &'a Dataflow,
    values: &'a Values<'a>,
    /// By slot.
    ranked: FxHashMap<Key, Vec<Filling<'a>>>,
    /// Each trait's weight for any hole: in a value as it stands, and in a derived one.
    general: [Vec<Option<f32>>; 2],
}

/// One of the likeliest for a hole.
struct Filling<'a> {
    text: Cow<'a, str>,
    source: &'a Value<'a>,
    chance: f32,
}

impl<'a> Filler<'a> {
    pub(super) fn new(dataflow: &'a Dataflow, values: &'a Values<'a>) -> Self {
        let general = [(); 2].map(|()| vec![None; values.traits.len()]);
        Self { dataflow, values, ranked: FxHashMap::default(), general }
    }

    /// The likeliest turns that fit a template, each with its chance given that one does.
    pub(super) fn fill(&mut self, template: &Template) -> Vec<(Vec<Call>, f32)> {
        let slots = Vec::from_iter((0..template.holes()).map(|hole| template.slot(hole)));
        for &slot in &slots {
            if !self.ranked.contains_key(&slot) {
                let fillings = self.rank(slot);
                self.ranked.insert(slot, fillings);
            }
        }
        let (values, ranked) =
            (self.values, Vec::from_iter(slots.iter().map(|it| &self.ranked[it])));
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

    fn rank(&mut self, slot: Key) -> Vec<Filling<'a>> {
        let (dataflow, values) = (self.dataflow, self.values);
        let choices = dataflow.choices(slot, values);
        let mut chances = Vec::with_capacity(choices.len());
        for alike in choices.chunk_by(|a, b| a.derivation == b.derivation) {
            // Most traits are shared by many values, and an array is far quicker than the weights.
            let mut known = vec![None; values.traits.len()];
            let features = features(slot, alike[0].derivation, values);
            let general = &mut self.general[usize::from(alike[0].derivation.is_some())];
            let mut weigh = |number: usize| -> f32 {
                *known[number].get_or_insert_with(|| {
                    let [of_any, of_this] = features(number);
                    *general[number].get_or_insert_with(|| dataflow.weight(of_any))
                        + dataflow.weight(of_this)
                })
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
}
