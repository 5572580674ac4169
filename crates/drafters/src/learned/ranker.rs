//! Turns what the sources say into chances, with small gradient-boosted trees.
//!
//! The candidates of a turn compete in a softmax with "none of these", starting from their priors.

use super::dataflow::softmax;
use super::features::{Candidate, FEATURES};

const TREES: usize = 70;
const DEPTH: usize = 4;
const RATE: f32 = 0.12;
const BINS: usize = 32;

/// Pulls a leaf with little evidence towards 0, which leaves the priors as they are.
const SHRINKAGE: f32 = 8.0;

/// The candidates of one turn, and the one that came true, if any.
pub(super) struct Lesson {
    pub(super) candidates: Vec<Candidate>,
    pub(super) right: Option<usize>,
}

#[derive(Default)]
pub(super) struct Ranker {
    trees: Vec<Tree>,
}

/// A full binary tree in an array: node n has the children 2n + 1 and 2n + 2.
struct Tree {
    splits: [(usize, f32); (1 << DEPTH) - 1],
    leaves: [f32; 1 << DEPTH],
}

/// A candidate during training.
struct Row {
    bins: [u8; FEATURES],
    score: f32,
    gradient: f32,
    curvature: f32,
    node: usize,
}

impl Ranker {
    pub(super) fn train(lessons: &[Lesson]) -> Self {
        let candidates = || lessons.iter().flat_map(|lesson| &lesson.candidates);
        let edges: [Vec<f32>; FEATURES] = std::array::from_fn(|feature| {
            quantiles(candidates().map(|it| it.features[feature]).collect())
        });
        let row = |candidate: &Candidate| Row {
            bins: std::array::from_fn(|it| {
                edges[it].partition_point(|&edge| edge < candidate.features[it]) as u8
            }),
            score: candidate.prior().ln(),
            gradient: 0.0,
            curvature: 0.0,
            node: 0,
        };
        let mut rows: Vec<Row> = candidates().map(row).collect();
        let rounds = if rows.is_empty() { 0 } else { TREES };
        let grow = |_| {
            let mut rest = &mut rows[..];
            for lesson in lessons {
                let rows = rest
                    .split_off_mut(..lesson.candidates.len())
                    .expect("each candidate has a row");
                let chances = compete(&lesson.candidates, rows.iter().map(|row| row.score));
                for (number, (row, chance)) in rows.iter_mut().zip(chances).enumerate() {
                    let truth = f32::from(u8::from(lesson.right == Some(number)));
                    (row.gradient, row.curvature, row.node) =
                        (chance - truth, chance * (1.0 - chance), 0);
                }
            }
            Tree::grow(&mut rows, &edges)
        };
        Self { trees: (0..rounds).map(grow).collect() }
    }

    pub(super) fn chances(&self, candidates: &[Candidate]) -> Vec<f32> {
        let score = |it: &Candidate| {
            it.prior().ln() + self.trees.iter().map(|tree| tree.value(&it.features)).sum::<f32>()
        };
        compete(candidates, candidates.iter().map(score))
    }
}

/// "None of these" has what the priors leave over, and at least a tenth.
fn compete(candidates: &[Candidate], scores: impl Iterator<Item = f32>) -> Vec<f32> {
    let left_over = (1.0 - candidates.iter().map(Candidate::prior).sum::<f32>()).max(0.1);
    let mut chances: Vec<f32> = scores.chain([left_over.ln()]).collect();
    softmax(&mut chances);
    chances.pop();
    chances
}

/// Edges that cut a feature's distinct values into bins of about equal size.
fn quantiles(mut values: Vec<f32>) -> Vec<f32> {
    values.sort_unstable_by(f32::total_cmp);
    values.dedup();
    // The squares give the high values finer bins: that is where the likely candidates are.
    let at = |bin: usize| values.len() * (BINS * BINS - (BINS - bin).pow(2)) / (BINS * BINS);
    let mut edges: Vec<f32> = (0..BINS - 1)
        .filter_map(|bin| values.get(if values.len() < BINS { bin } else { at(bin) }).copied())
        .collect();
    edges.dedup();
    edges
}

impl Tree {
    /// Fits one tree level by level, and adds it to the rows' scores.
    fn grow(rows: &mut [Row], edges: &[Vec<f32>; FEATURES]) -> Self {
        let mut tree = Self { splits: [(0, f32::INFINITY); _], leaves: [0.0; _] };
        for level in 0..DEPTH {
            let first = (1 << level) - 1;
            let mut sums = vec![[[(0.0f32, 0.0f32); BINS]; FEATURES]; 1 << level];
            for row in rows.iter() {
                for (bins, &bin) in sums[row.node - first].iter_mut().zip(&row.bins) {
                    let sum = &mut bins[usize::from(bin)];
                    *sum = (sum.0 + row.gradient, sum.1 + row.curvature);
                }
            }
            let splits: Vec<_> = sums.iter().map(|sums| best_split(sums, edges)).collect();
            for (node, split) in splits.iter().enumerate() {
                tree.splits[first + node] = split
                    .map_or((0, f32::INFINITY), |(feature, bin)| (feature, edges[feature][bin]));
            }
            for row in rows.iter_mut() {
                let goes_right = splits[row.node - first]
                    .is_some_and(|(feature, bin)| usize::from(row.bins[feature]) > bin);
                row.node = 2 * row.node + 1 + usize::from(goes_right);
            }
        }
        let mut sums = [(0.0, SHRINKAGE); 1 << DEPTH];
        for row in rows.iter() {
            let sum = &mut sums[row.node - tree.splits.len()];
            *sum = (sum.0 + row.gradient, sum.1 + row.curvature);
        }
        tree.leaves = sums.map(|(gradient, curvature)| -RATE * gradient / curvature);
        rows.iter_mut().for_each(|row| row.score += tree.leaves[row.node - tree.splits.len()]);
        tree
    }

    fn value(&self, features: &[f32; FEATURES]) -> f32 {
        let step = |node: usize, _| {
            2 * node + 1 + usize::from(features[self.splits[node].0] > self.splits[node].1)
        };
        self.leaves[(0..DEPTH).fold(0, step) - self.splits.len()]
    }
}

/// The feature, and the last bin on the left, that lower the loss by most, if by more than chance would.
fn best_split(
    sums: &[[(f32, f32); BINS]; FEATURES],
    edges: &[Vec<f32>; FEATURES],
) -> Option<(usize, usize)> {
    const LEAST_GAIN: f32 = 3.0;
    let worth = |(gradient, curvature): (f32, f32)| gradient * gradient / (curvature + SHRINKAGE);
    let total = sums[0].iter().fold((0.0, 0.0), |sum, bin| (sum.0 + bin.0, sum.1 + bin.1));
    let mut best = (LEAST_GAIN, None);
    for (feature, bins) in sums.iter().enumerate() {
        let mut left = (0.0, 0.0);
        for (number, bin) in bins.iter().enumerate().take(edges[feature].len()) {
            left = (left.0 + bin.0, left.1 + bin.1);
            let gain = worth(left) + worth((total.0 - left.0, total.1 - left.1)) - worth(total);
            if gain > best.0 {
                best = (gain, Some((feature, number)));
            }
        }
    }
    best.1
}
