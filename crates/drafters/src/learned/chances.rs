//! Turns scores into chances, and sorts by them.

use super::tokens::Key;

pub(super) fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}

pub(super) fn softmax(scores: &mut [f32]) {
    let top = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - top).exp());
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}

/// Sorts items by their scores, the highest first. Items with equal scores keep their order.
pub(super) fn ranked<T>(scored: impl IntoIterator<Item = (T, f32)>) -> Vec<(T, f32)> {
    let mut scored = Vec::from_iter(scored);
    scored.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    scored
}

/// Returns the `limit` keys with the highest scores. The lower key wins a tie, so the result does
/// not depend on the order of a hash map.
pub(super) fn top(scored: impl IntoIterator<Item = (Key, f32)>, limit: usize) -> Vec<(Key, f32)> {
    let mut scored = Vec::from_iter(scored);
    scored.sort_by(|(a, score_a), (b, score_b)| score_b.total_cmp(score_a).then(a.cmp(b)));
    scored.truncate(limit);
    scored
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn softmax_does_not_overflow() {
        let mut scores = [1000.0, 1000.0, -1000.0];
        softmax(&mut scores);
        assert_eq!(scores, [0.5, 0.5, 0.0]);
    }

    #[test]
    fn a_tie_is_settled_by_order_or_by_key() {
        let scored = [(9, 0.25), (3, 0.25), (5, 0.5)];
        assert_eq!(ranked(scored), [(5, 0.5), (9, 0.25), (3, 0.25)]);
        assert_eq!(top(scored, 2), [(5, 0.5), (3, 0.25)]);
    }
}
