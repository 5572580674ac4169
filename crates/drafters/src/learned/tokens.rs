//! Words, and the coarse shapes by which unlike words and calls are seen to be of a kind.

use std::hash::{BuildHasher, Hash};

use runahead_trajectory::Call;
use rustc_hash::FxBuildHasher;
use serde_json::Value;

/// Stands for whatever was hashed to make it.
pub(super) type Key = u64;

pub(super) fn key(parts: impl Hash) -> Key {
    FxBuildHasher.hash_one(parts)
}

/// The start of a text, cut at a character. Only this much of anything is looked at.
pub(super) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Names, ids, addresses and paths, without the punctuation around them.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(|it: char| !it.is_alphanumeric() && !"_-./@#+".contains(it));
    pieces
        .map(|piece| piece.trim_end_matches(['.', '-', '/']))
        .filter(|word| (2..=120).contains(&word.len()))
}

/// The runs of letters in a text, whatever their case.
pub(super) fn stems(text: &str) -> impl Iterator<Item = Key> {
    let stems = text.split(|it: char| !it.is_alphabetic()).filter(|stem| stem.len() > 2);
    stems.map(|stem| {
        stem.trim_end_matches('s')
            .bytes()
            .fold(0, |sum: Key, byte| sum.wrapping_mul(257) + Key::from(byte | 0x20))
    })
}

pub(super) fn extension(word: &str) -> Option<&str> {
    let (name, extension) = word.rsplit_once('.')?;
    let is_plain =
        (1..=4).contains(&extension.len()) && extension.bytes().all(|it| it.is_ascii_lowercase());
    (is_plain && !name.is_empty() && !word.contains('@')).then_some(extension)
}

/// A path's last part, without its extension.
pub(super) fn name_of(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    extension(name).map_or(name, |it| &name[..name.len() - it.len() - 1])
}

pub(super) fn is_path(word: &str) -> bool {
    word.contains('/') || extension(word).is_some()
}

/// Equal for values that look alike: two order numbers, two e-mail addresses, two paths.
pub(super) fn form(word: &str) -> Key {
    if is_path(word) {
        return key("path");
    }
    if word.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit()) {
        return key((word.len(), word.bytes().all(|it| it.is_ascii_digit())));
    }
    let class = |it: char| match it {
        _ if it.is_uppercase() => 'A',
        _ if it.is_alphabetic() => 'a',
        _ if it.is_numeric() => '9',
        _ => it,
    };
    word.chars()
        .map(class)
        .fold((0, ' '), |(sum, last), class| {
            (if class == last { sum } else { key((sum, class)) }, class)
        })
        .0
}

/// The text of a call whose only argument is one.
pub(super) fn text(call: &Call) -> Option<&str> {
    let mut arguments = call.arguments().as_object()?.values();
    arguments.next().and_then(Value::as_str).filter(|_| arguments.next().is_none())
}

/// The text of a call that is one command, as opposed to one with fields.
pub(super) fn command(call: &Call) -> Option<&str> {
    text(call).filter(|text| text.contains(' ') || text.starts_with("./"))
}

/// A command's first word, and its first two.
pub(super) fn openings(command: &str) -> [Key; 2] {
    let mut words = command.split(' ');
    let first = words.next();
    [key(first), key((first, words.next()))]
}

/// What a call does, leaving out what it does it to: its tool and, for a command, its first words.
pub(super) fn kind(call: &Call) -> Key {
    let Some(command) = command(call) else { return key(call.name()) };
    let mut words = head(command, 200).split_whitespace();
    let program = words
        .next()
        .map(|it| it.rsplit('/').next().unwrap_or(it).trim_end_matches(|it: char| it.is_numeric()));
    let second = words.next().unwrap_or_default();
    let second = match second.chars().next() {
        Some('-' | '<' | '>') => head(second, 2),
        _ if second.contains('/') => "/",
        _ => "",
    };
    key((call.name(), program, second, words.next().is_some()))
}
