//! Splits text into words, and hashes words and calls into keys.
//!
//! The coarse keys let the drafter generalise: words that look alike share a form, and calls that
//! do the same thing share a kind. Nothing here reads shell syntax, since any tool's text may be
//! given.

use std::hash::{BuildHasher, Hash};

use indexmap::IndexSet;
use runahead_trajectory::{Call, Speaker};
use rustc_hash::FxBuildHasher;
use serde_json::Value;

/// A key is a hash that stands for whatever was hashed.
pub(super) type Key = u64;

/// A key set numbers its keys in the order in which they were added.
pub(super) type KeySet = IndexSet<Key, FxBuildHasher>;

pub(super) fn key(parts: impl Hash) -> Key {
    FxBuildHasher.hash_one(parts)
}

/// Returns at most the first `bytes` of a text, cut between characters. This bounds the work on it.
pub(super) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Yields the names, ids, addresses and paths in a text, without the punctuation around them.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_-./@#+".contains(c))
        .map(|piece| piece.trim_end_matches(['.', '-', '/']))
        .filter(|word| (2..=120).contains(&word.len()))
}

/// Yields a key for each run of three or more letters, ignoring ASCII case and a final `s`.
pub(super) fn stems(text: &str) -> impl Iterator<Item = Key> {
    let stems = text.split(|c: char| !c.is_alphabetic()).filter(|stem| stem.len() > 2);
    let add = |hash: Key, byte: u8| hash.wrapping_mul(257) + Key::from(byte | 0x20);
    stems.map(move |stem| stem.trim_end_matches('s').bytes().fold(0, add))
}

pub(super) fn extension(word: &str) -> Option<&str> {
    let (name, extension) = word.rsplit_once('.')?;
    let is_plain =
        (1..=4).contains(&extension.len()) && extension.bytes().all(|c| c.is_ascii_lowercase());
    (is_plain && !name.is_empty() && !word.contains('@')).then_some(extension)
}

/// Returns a path's last part, without its extension.
pub(super) fn name_of(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    extension(name).map_or(name, |extension| &name[..name.len() - extension.len() - 1])
}

pub(super) fn is_path(word: &str) -> bool {
    word.contains('/') || extension(word).is_some()
}

/// Returns a key that is equal for values that look alike, such as two order numbers or two paths.
pub(super) fn form(word: &str) -> Key {
    if is_path(word) {
        return key("path");
    }
    if word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()) {
        return key((word.len(), word.bytes().all(|byte| byte.is_ascii_digit())));
    }
    let class = |c: char| match c {
        _ if c.is_uppercase() => 'A',
        _ if c.is_alphabetic() => 'a',
        _ if c.is_numeric() => '9',
        _ => c,
    };
    let mut last = ' ';
    let runs =
        word.chars().map(class).filter(|&class| std::mem::replace(&mut last, class) != class);
    runs.fold(0, |hash, class| key((hash, class)))
}

/// Returns a call's argument, if it has only one and that is a string.
pub(super) fn text(call: &Call) -> Option<&str> {
    let mut arguments = call.arguments().as_object()?.values();
    arguments.next().and_then(Value::as_str).filter(|_| arguments.next().is_none())
}

/// Returns the same call with another text as its only argument.
pub(super) fn with_text(call: &Call, text: &str) -> Option<Call> {
    let field = call.arguments().as_object()?.keys().next()?;
    Some(Call::new(call.name(), serde_json::json!({ field: text })))
}

/// Returns a call's only argument, if that looks like a command and not like a single value.
pub(super) fn command(call: &Call) -> Option<&str> {
    text(call).filter(|text| text.contains(' ') || text.starts_with("./"))
}

/// Returns a key for a command's first word, and one for its first two words.
pub(super) fn openings(command: &str) -> [Key; 2] {
    let mut words = command.split(' ');
    let first = words.next();
    [key(first), key((first, words.next()))]
}

/// Returns a key for what a call does, whatever it does that to. The key covers the tool and, for a
/// command, the program and the shape of its first argument.
pub(super) fn kind(call: &Call) -> Key {
    let Some(command) = command(call) else { return key(call.name()) };
    let mut words = head(command, 200).split_whitespace();
    let name = words.next().and_then(|path| path.rsplit('/').next());
    let program = name.map(|name| name.trim_end_matches(char::is_numeric));
    let second = words.next().unwrap_or_default();
    let second = match second.chars().next() {
        Some('-' | '<' | '>') => head(second, 2),
        _ if second.contains('/') => "/",
        _ => "",
    };
    key((call.name(), program, second, words.next().is_some()))
}

/// Returns the key of a turn that makes exactly these calls.
pub(super) fn calls_key<'a>(speaker: Speaker, calls: impl IntoIterator<Item = &'a Call>) -> Key {
    calls.into_iter().fold(key(speaker), |hash, call| key((hash, call)))
}

/// Returns the label of a turn that makes calls of these kinds.
pub(super) fn kinds_key<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Key {
    let mut kinds: Vec<_> = calls.into_iter().map(kind).collect();
    let is_several = kinds.len() > 1;
    kinds.dedup();
    key(("kinds", kinds, is_several))
}

/// Returns the label of a turn of these kinds that repeats an earlier turn exactly.
pub(super) fn repeat_key(kinds: Key) -> Key {
    key(("repeat", kinds))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn words_lose_the_punctuation_around_them() {
        let found = Vec::from_iter(words("See (src/a.rs), #W12, a me@x.org."));
        assert_eq!(found, ["See", "src/a.rs", "#W12", "me@x.org"]);
        assert_eq!(head("né", 2), "n");
    }

    #[test]
    fn stems_ignore_case_plurals_and_short_words() {
        assert!(stems("Lamps, on TABLE").eq(stems("lamp tables")));
        assert!(stems("lamp").ne(stems("lamb")));
    }

    #[test]
    fn an_address_or_a_version_is_no_path() {
        assert_eq!(["a.rs", "a/b", "me@x.org", "1.25"].map(is_path), [true, true, false, false]);
        assert_eq!([name_of("src/one.rs"), name_of("src/.env")], ["one", ".env"]);
    }

    #[test]
    fn values_that_look_alike_share_a_form() {
        for (one, other) in [("AB12", "9XYZ"), ("ann_lee_12", "bo_li_3456"), ("a/b", "c.rs")] {
            assert_eq!(form(one), form(other), "{one}");
        }
        for (one, other) in [("AB12", "AB123"), ("AB12", "1234"), ("ann_12", "ann-12")] {
            assert_ne!(form(one), form(other), "{other}");
        }
    }

    #[test]
    fn a_kind_leaves_out_what_a_call_works_on() {
        let of = |command| kind(&Call::bash(command));
        assert_eq!(of("/usr/bin/run3 a/b"), of("run c/d"));
        assert_ne!(of("run -a x"), of("run -b x"));
        assert_ne!(of("run a/b"), of("show a/b"));
        assert_eq!(kind(&Call::new("send", json!({ "to": "a b", "text": "c d" }))), key("send"));
    }
}
