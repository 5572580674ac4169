//! What the serial runs show to vary by itself.

use std::iter;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn is_permutation(one: &[&str], other: &[&str]) -> bool {
    one.len() == other.len() && counts(one) == counts(other)
}

/// Whether serial runs show writers that race and tear each other's lines, and the output has the
/// characters that they do.
pub(super) fn is_torn(serial: &[Vec<&str>], speculative: &[&str]) -> bool {
    // Tearing can split a wider character, and lossy UTF-8 then replaces it.
    let ascii = |lines: &[&str]| {
        let mut counts = [0usize; 128];
        let bytes = lines.iter().flat_map(|line| line.bytes()).filter(u8::is_ascii);
        bytes.for_each(|byte| counts[usize::from(byte)] += 1);
        counts
    };
    // Tokens that only change places, as in a printed set, leave each line its length.
    let lengths = |lines: &[&str]| {
        let mut lengths = Vec::from_iter(lines.iter().map(|line| line.len()));
        lengths.sort_unstable();
        lengths
    };
    let expected = ascii(speculative);
    serial.iter().any(|run| ascii(run) == expected)
        && serial.windows(2).any(|pair| lengths(&pair[0]) != lengths(&pair[1]))
}

/// Whether the output departs from the serial runs only within a stretch where those do not even
/// line up token for token, and still has every line that all of them print.
pub(super) fn differs_only_where_erratic(serial: &[Vec<&str>], speculative: &[&str]) -> bool {
    let shortest = serial.iter().map(Vec::len).chain([speculative.len()]).min().unwrap_or(0);
    let lines_up = |at: &dyn Fn(usize) -> usize| {
        let lengths = Vec::from_iter(serial.iter().map(|run| tokens(run[at(run.len())]).count()));
        lengths.windows(2).all(|pair| pair[0] == pair[1])
    };
    let head = (0..shortest).take_while(|&line| lines_up(&|_| line)).count();
    let tail = (0..shortest - head).take_while(|&line| lines_up(&|end| end - 1 - line)).count();
    if serial.windows(2).all(|pair| pair[0].len() == pair[1].len()) && head == shortest {
        return false;
    }
    let ends =
        |run: &[&'_ str]| -> Vec<usize> { (0..head).chain(run.len() - tail..run.len()).collect() };
    let serial_ends: Vec<Vec<&str>> =
        serial.iter().map(|run| ends(run).into_iter().map(|at| run[at]).collect()).collect();
    let own_ends = Vec::from_iter(ends(speculative).into_iter().map(|at| speculative[at]));
    // A racing writer may have put its own output before a line.
    let is_kept = |line: &str| {
        let starts_a_word = |before: &str| !before.ends_with(char::is_alphanumeric);
        speculative.iter().any(|own| own.strip_suffix(line).is_some_and(starts_a_word))
    };
    let (sets, own) = (Vec::from_iter(serial.iter().map(|run| counts(run))), counts(speculative));
    let mut stable = sets[0].keys().filter(|line| sets.iter().all(|it| it.contains_key(*line)));
    only_tokens_vary(&serial_ends, &own_ends)
        && stable.all(|it| own.contains_key(it) || is_kept(it))
}

/// Parallel tests print their marks as they finish. How many there are of each must still agree.
fn only_marks_move(versions: &[&str], line: &str) -> bool {
    let marks = |line: &str| {
        let mut marks = Vec::from(line);
        marks.sort_unstable();
        marks
    };
    line.bytes().all(|mark| b".sxuEF".contains(&mark))
        && versions.iter().all(|version| marks(version) == marks(line))
        && versions.windows(2).any(|pair| pair[0] != pair[1])
}

/// The items are those of a serial run, moved only within the stretch where serial runs move them.
pub(super) fn only_order_varies(serial: &[Vec<&str>], speculative: &[&str]) -> bool {
    let orders: Vec<_> = serial.iter().filter(|run| is_permutation(run, speculative)).collect();
    let Some(first) = orders.first() else { return false };
    let open = differing_stretch(first.len(), |at| orders.iter().any(|run| run[at] != first[at]));
    open.is_some_and(|open| {
        (0..first.len()).all(|at| open.contains(&at) || speculative[at] == first[at])
    })
}

/// Line by line, the output departs from a serial run only in tokens on which those disagree.
pub(super) fn only_tokens_vary(serial: &[Vec<&str>], speculative: &[&str]) -> bool {
    let runs: Vec<_> = serial.iter().filter(|run| run.len() == speculative.len()).collect();
    if runs.is_empty() || !keeps_stable_lines(serial, speculative) {
        return false;
    }
    let stable_words = stable_words(&runs);
    speculative.iter().enumerate().all(|(at, line)| {
        let versions = Vec::from_iter(runs.iter().map(|run| run[at]));
        versions.contains(line) || only_marks_move(&versions, line) || {
            let versions: Vec<_> = versions.iter().map(|it| tokens(it).collect()).collect();
            let line: Vec<_> = tokens(line).collect();
            fits(&versions, &line, &stable_words) || only_order_varies(&versions, &line)
        }
    })
}

/// Where lines change places, every position seems to vary. That must not hide a missing line.
fn keeps_stable_lines(serial: &[Vec<&str>], speculative: &[&str]) -> bool {
    let serial: Vec<_> = serial.iter().map(|run| counts(run)).collect();
    let speculative = counts(speculative);
    serial.iter().take(1).flat_map(FxHashMap::keys).all(|line| {
        let least = serial.iter().map(|run| run.get(line)).min().flatten();
        speculative.get(line) >= least
    })
}

/// Words that every run has somewhere in its varying lines: they move, but are not random.
fn stable_words<'a>(runs: &[&Vec<&'a str>]) -> FxHashSet<&'a str> {
    let varies = |at: &usize| runs.iter().any(|run| run[*at] != runs[0][*at]);
    let words = |run: &&Vec<&'a str>| -> FxHashSet<&'a str> {
        let tokens = (0..run.len()).filter(varies).flat_map(|at| tokens(run[at]));
        tokens.filter(|token| token.starts_with(char::is_alphabetic)).collect()
    };
    runs.iter().map(words).reduce(|all, run| &all & &run).unwrap_or_default()
}

fn fits(versions: &[Vec<&str>], line: &[&str], stable_words: &FxHashSet<&str>) -> bool {
    let alike = || versions.iter().filter(|version| version.len() == line.len());
    alike().any(|base| {
        let is_random = |at: usize| {
            !stable_words.contains(base[at]) && alike().any(|other| other[at] != base[at])
        };
        // A column's padding follows the width of its value.
        let pads_random = |at: usize| {
            [line[at], base[at]].iter().all(|it| it.starts_with(' '))
                && (at.saturating_sub(1)..line.len().min(at + 2)).any(is_random)
        };
        (0..line.len()).all(|at| line[at] == base[at] || is_random(at) || pads_random(at))
    })
}

/// Words, numbers with their decimal point, keys in base 64, runs of spaces, and single other characters.
fn tokens(mut line: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let first = line.chars().next()?;
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let belongs = |&(at, c): &(usize, char)| match first {
            _ if at == 0 => true,
            ' ' => c == ' ',
            _ => is_word(first) && (is_word(c) || is_decimal_point(line.as_bytes(), at)),
        };
        let end = line.char_indices().find(|c| !belongs(c)).map_or(line.len(), |(at, _)| at);
        let end = base64_length(line).unwrap_or(end);
        let token;
        (token, line) = line.split_at(end);
        Some(token)
    })
}

/// A `-` or `+` falls anywhere in a random key, or nowhere, and must not split it.
fn base64_length(line: &str) -> Option<usize> {
    let is_digit = |it: &u8| it.is_ascii_alphanumeric() || b"_-+".contains(it);
    let key = &line.as_bytes()[..line.bytes().take(128).take_while(is_digit).count()];
    // Unlike a name, it changes case often.
    let changes =
        key.windows(2).filter(|it| it[0].is_ascii_uppercase() != it[1].is_ascii_uppercase());
    (key.len() >= 20 && changes.count() * 4 >= key.len()).then_some(key.len())
}

fn is_decimal_point(line: &[u8], at: usize) -> bool {
    matches!(line[at - 1..], [b'0'..=b'9', b'.', b'0'..=b'9', ..])
}

fn differing_stretch(len: usize, differs: impl Fn(usize) -> bool) -> Option<RangeInclusive<usize>> {
    Some((0..len).position(&differs)?..=(0..len).rposition(&differs)?)
}

fn counts<'a>(items: &[&'a str]) -> FxHashMap<&'a str, usize> {
    let mut counts = FxHashMap::default();
    for item in items {
        *counts.entry(*item).or_default() += 1;
    }
    counts
}
