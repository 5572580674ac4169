//! Selects what recurs across groups of runs, so that nothing peculiar to one task is learned.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Returns up to `limit` items that occur in two groups or more, those in the most groups first.
/// Each occurrence is an item and its group, and the occurrences of a group must be adjacent.
pub(super) fn commonest<T: Copy + Ord + Hash>(
    occurrences: impl IntoIterator<Item = (T, usize)>,
    limit: usize,
) -> impl Iterator<Item = T> {
    let mut support: FxHashMap<T, (usize, Option<usize>)> = FxHashMap::default();
    for (item, group) in occurrences {
        let (groups, last_group) = support.entry(item).or_default();
        *groups += usize::from(last_group.replace(group) != Some(group));
    }
    let mut ranked = Vec::from_iter(support.into_iter().filter(|&(_, (groups, _))| groups >= 2));
    ranked.sort_unstable_by_key(|&(item, (groups, _))| (Reverse(groups), item));
    ranked.into_iter().take(limit).map(|(item, _)| item)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_counts_once_in_each_group_and_needs_two_groups() {
        let occurrences = || ["aaabc", "cb", "c"].into_iter().enumerate();
        let items = || occurrences().flat_map(|(group, text)| text.chars().zip([group; 5]));
        assert_eq!(String::from_iter(commonest(items(), 9)), "cb");
        assert_eq!(String::from_iter(commonest(items(), 1)), "c");
    }
}
