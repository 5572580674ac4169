//! Recalls the moments of training runs that were most like this one, and lets them vote.

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::history::History;
use super::model::Example;
use super::tokens::Key;

/// Only moments that follow the same kinds of call are compared, and at most this many of them.
const COMPARED: usize = 160;
const VOTERS: usize = 10;

#[derive(Default)]
pub(super) struct Episodes {
    moments: FxHashMap<Key, Vec<Moment>>,
    /// A rare fact says more.
    rarity: FxHashMap<Key, f32>,
}

struct Moment {
    sketch: Sketch,
    next: Key,
}

/// Facts hashed into a unit vector, so that comparing two moments is one short dot product.
type Sketch = [f32; 256];

pub(super) struct Recall {
    pub(super) votes: FxHashMap<Key, f32>,
    pub(super) likeness: f32,
}

impl Episodes {
    pub(super) fn train(examples: &[&Example]) -> Self {
        let mut episodes = Self::default();
        examples
            .iter()
            .flat_map(|it| &it.facts)
            .for_each(|fact| *episodes.rarity.entry(fact.0).or_default() += 1.0);
        episodes.rarity.retain(|_, count| *count > 1.0);
        episodes
            .rarity
            .values_mut()
            .for_each(|count| *count = (1.0 + examples.len() as f32 / *count).ln());
        for example in examples.iter().rev() {
            let after = example.history.at(0, |it| it.kinds);
            if episodes.moments.get(&after).is_none_or(|it| it.len() < COMPARED) {
                let moment =
                    Moment { sketch: episodes.sketch(&example.facts), next: example.calls };
                episodes.moments.entry(after).or_default().push(moment);
            }
        }
        episodes
    }

    pub(super) fn recall(&self, history: &History, facts: &Facts) -> Recall {
        let now = self.sketch(facts);
        let moments = self.moments.get(&history.at(0, |it| it.kinds)).into_iter().flatten();
        let mut alike: Vec<(f32, Key)> = moments
            .map(|it| (it.sketch.iter().zip(&now).map(|(a, b)| a * b).sum(), it.next))
            .collect();
        alike.sort_by(|a, b| b.0.total_cmp(&a.0));
        alike.truncate(VOTERS);
        let likeness = alike.first().map_or(0.0, |it| it.0);
        let weight = |it: &(f32, Key)| (10.0 * (it.0 - likeness)).exp();
        let (total, mut votes): (f32, FxHashMap<_, f32>) =
            (alike.iter().map(weight).sum(), FxHashMap::default());
        alike.iter().for_each(|it| *votes.entry(it.1).or_default() += weight(it) / total);
        Recall { votes, likeness }
    }

    fn sketch(&self, facts: &Facts) -> Sketch {
        let mut sketch = [0.0; 256];
        for (fact, strength) in facts {
            let sign = if fact >> 20 & 1 == 0 { 1.0 } else { -1.0 };
            sketch[usize::from(*fact as u8)] +=
                sign * strength * self.rarity.get(fact).unwrap_or(&0.0);
        }
        let length = sketch.iter().map(|it| it * it).sum::<f32>().sqrt().max(1e-6);
        sketch.map(|it| it / length)
    }
}
