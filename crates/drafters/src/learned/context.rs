//! Weighs the facts of a history for and against each kind of next turn, by logistic regression.
//!
//! This is what notices that a result several turns ago showed a fault that is not mended yet.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::model::{Example, Support};
use super::tokens::Key;

const FACTS: usize = 6000;
const RATE: f32 = 0.22;

/// A small training set is gone through more often than a large one.
const STEPS: usize = 12_000;
const EPOCHS: (usize, usize) = (3, 14);

/// A smaller error is rounded at random to this or to nothing, so that most weights stay untouched.
const LEAST_ERROR: f32 = 0.04;

/// The share of facts hidden from each training step, so that none is leaned on alone.
const DROPOUT: f32 = 0.35;

#[derive(Default)]
pub(super) struct Context {
    /// The descriptions of a turn that it gives a chance for: exact calls, kinds and templates.
    columns: FxHashMap<Key, usize>,
    rows: FxHashMap<Key, usize>,
    /// A row of weights for each fact, after the row of biases.
    weights: Vec<f32>,
}

/// The log-odds of each description.
pub(super) struct Odds<'a> {
    columns: &'a FxHashMap<Key, usize>,
    scores: Vec<f32>,
}

impl Odds<'_> {
    pub(super) fn of(&self, description: Key) -> Option<f32> {
        self.columns.get(&description).map(|&column| self.scores[column])
    }
}

impl Context {
    pub(super) fn train(examples: &[&Example], descriptions: impl Iterator<Item = Key>) -> Self {
        let mut columns = FxHashMap::default();
        for description in descriptions {
            let next = columns.len();
            columns.entry(description).or_insert(next);
        }
        let mut seen: FxHashMap<Key, Support> = FxHashMap::default();
        for example in examples {
            example
                .facts
                .iter()
                .for_each(|fact| seen.entry(fact.0).or_default().add(example.group));
        }
        let rows: FxHashMap<_, _> =
            Support::commonest(BTreeMap::from_iter(seen), FACTS).into_iter().zip(1..).collect();
        let mut context =
            Self { weights: vec![0.0; (rows.len() + 1) * columns.len()], columns, rows };
        if !context.columns.is_empty() {
            context.learn(examples);
        }
        context
    }

    pub(super) fn odds(&self, facts: &Facts) -> Odds<'_> {
        Odds { columns: &self.columns, scores: self.scores(&self.known(facts)) }
    }

    fn known(&self, facts: &Facts) -> Vec<(usize, f32)> {
        facts
            .iter()
            .filter_map(|(fact, strength)| Some((*self.rows.get(fact)?, *strength)))
            .collect()
    }

    fn scores(&self, rows: &[(usize, f32)]) -> Vec<f32> {
        let width = self.columns.len();
        let mut scores = self.weights[..width].to_vec();
        for &(row, strength) in rows {
            scores
                .iter_mut()
                .zip(&self.weights[row * width..])
                .for_each(|(score, weight)| *score += weight * strength);
        }
        scores
    }

    fn learn(&mut self, examples: &[&Example]) {
        let width = self.columns.len();
        let labels = |example: &Example| {
            Vec::from_iter(
                example.descriptions.iter().filter_map(|it| self.columns.get(it).copied()),
            )
        };
        let mut lessons: Vec<_> =
            examples.iter().map(|example| (self.known(&example.facts), labels(example))).collect();
        let mut counts = vec![0.5f32; width];
        lessons.iter().flat_map(|it| &it.1).for_each(|&column| counts[column] += 1.0);
        self.weights.iter_mut().zip(counts).for_each(|(bias, count)| {
            *bias = (count / (lessons.len() as f32 + 1.0 - count).max(0.5)).ln()
        });
        let (mut energy, mut random) =
            (vec![1.0f32; self.weights.len()], SmallRng::seed_from_u64(0));
        for _ in 0..(STEPS / lessons.len().max(1)).clamp(EPOCHS.0, EPOCHS.1) {
            lessons.shuffle(&mut random);
            for (rows, labels) in &lessons {
                let shown = rows.iter().filter(|_| random.random::<f32>() >= DROPOUT);
                let shown: Vec<_> =
                    shown.map(|&(row, strength)| (row, strength / (1.0 - DROPOUT))).collect();
                let mut errors: Vec<f32> = self.scores(&shown).into_iter().map(sigmoid).collect();
                labels.iter().for_each(|&column| errors[column] -= 1.0);
                let mut round = |error: f32| match error.abs() {
                    size if size >= LEAST_ERROR => Some(error),
                    size => (random.random::<f32>() * LEAST_ERROR < size)
                        .then(|| LEAST_ERROR.copysign(error)),
                };
                let errors = errors.into_iter().enumerate();
                let errors: Vec<_> =
                    errors.filter_map(|(column, error)| Some((column, round(error)?))).collect();
                for (row, strength) in shown {
                    for &(column, error) in &errors {
                        let (cell, step) = (row * width + column, error * strength);
                        energy[cell] += step * step;
                        self.weights[cell] -= RATE * step / energy[cell].sqrt();
                    }
                }
            }
        }
    }
}

pub(super) fn sigmoid(odds: f32) -> f32 {
    1.0 / (1.0 + (-odds).exp())
}
