//! What one turn holds that a guess can use. It is worked out once, however often it is used.

use std::sync::Arc;

use runahead_trajectory::{Call, Speaker, Turn};
use serde_json::Value;

use super::tokens::{self, Key, head, key};

/// How much of a text or a result is read, and how many of its values and phrases are kept.
const BYTES: usize = 6000;
const MENTIONS: usize = 120;
const PHRASES: usize = 48;

pub(super) struct Digest {
    pub(super) turn: Arc<Turn>,
    /// Its calls exactly, by their kinds, and together with their results.
    pub(super) calls: Key,
    pub(super) kinds: Key,
    pub(super) outcome: Key,
    pub(super) failed: bool,
    /// Each call exactly, and its kind.
    pub(super) each_call: Vec<(Key, Key)>,
    /// For each command, its first word and its first two.
    pub(super) openings: Vec<[Key; 2]>,
    /// The short pieces of its results, each with the topic on which a later one outdates it.
    pub(super) phrases: Vec<(Key, Key)>,
    /// Of its prose, sorted.
    pub(super) stems: Vec<Key>,
    pub(super) mentions: Vec<Mention>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    UserText,
    ActorText,
    Argument,
    Result,
}

/// A value that a later argument might be taken from.
pub(super) struct Mention {
    pub(super) text: Box<str>,
    pub(super) id: Key,
    pub(super) form: Key,
    pub(super) origin: Origin,
    /// Where it stood: the field of which tool's result, or after which word.
    pub(super) place: Key,
    /// The stems of the first text field of the record that it is in, such as an item's name.
    pub(super) label: Vec<Key>,
}

impl Digest {
    pub(super) fn new(turn: Arc<Turn>) -> Self {
        let each_call: Vec<_> = turn.calls().map(|call| (key(call), tokens::kind(call))).collect();
        let results = || turn.actions.iter().filter_map(|action| action.result.as_ref());
        let mut kinds: Vec<_> = each_call.iter().map(|it| it.1).collect();
        kinds.dedup();
        let mut stems: Vec<_> = tokens::stems(head(&turn.text, BYTES)).collect();
        stems.sort_unstable();
        stems.dedup();
        let calls = calls_key(turn.speaker, turn.calls());
        let mut digest = Self {
            calls,
            kinds: key((turn.speaker, kinds)),
            outcome: results().fold(calls, |sum, result| {
                key((sum, head(&result.content, BYTES), result.exit_code))
            }),
            failed: results().any(|result| result.exit_code.is_some_and(|code| code != 0)),
            each_call,
            openings: turn.calls().filter_map(tokens::command).map(tokens::openings).collect(),
            phrases: Vec::new(),
            stems,
            mentions: Vec::new(),
            turn: turn.clone(),
        };
        match turn.speaker {
            Speaker::Actor => digest.read_prose(&turn.text, Origin::ActorText),
            Speaker::User => digest.read_prose(&turn.text, Origin::UserText),
            Speaker::System => {}
        }
        for action in turn.actions.iter().take(8) {
            let kind = tokens::kind(&action.call);
            digest.read_fields(action.call.arguments(), Origin::Argument, kind, &[]);
            let Some(result) = &action.result else { continue };
            match serde_json::from_str(head(&result.content, 4 * BYTES)) {
                Ok(record @ (Value::Object(_) | Value::Array(_))) => {
                    digest.read_fields(&record, Origin::Result, kind, &[])
                }
                _ => digest.read_output(head(&result.content, BYTES), kind),
            }
        }
        digest
    }

    pub(super) fn is_actors(&self) -> bool {
        self.turn.speaker == Speaker::Actor
    }

    /// Plain lower-case words are left out: they are the language, not the values.
    fn read_prose(&mut self, text: &str, origin: Origin) {
        let mut before = "";
        for word in tokens::words(head(text, BYTES)) {
            if !word.chars().all(char::is_lowercase) {
                let after = if before.chars().all(char::is_lowercase) {
                    key(before)
                } else {
                    tokens::form(before)
                };
                self.mention(word, origin, after, &[]);
            }
            before = word;
        }
    }

    fn read_fields(&mut self, value: &Value, origin: Origin, place: Key, label: &[Key]) {
        match value {
            Value::Object(fields) => {
                let is_label = |text: &&str| {
                    text.len() < 40
                        && text.starts_with(char::is_uppercase)
                        && !text.contains(char::is_numeric)
                };
                let own: Vec<_> = fields
                    .values()
                    .filter_map(Value::as_str)
                    .find(is_label)
                    .into_iter()
                    .flat_map(tokens::stems)
                    .collect();
                for (name, field) in fields {
                    // A record that is keyed by ids is a list.
                    let name = if name.contains(char::is_numeric) && field.is_object() {
                        ""
                    } else {
                        name
                    };
                    self.read_fields(field, origin, key((place, name)), &own);
                }
            }
            Value::Array(items) => items
                .iter()
                .for_each(|item| self.read_fields(item, origin, key((place, "")), label)),
            Value::String(text) if origin == Origin::Argument && text.contains(' ') => {
                self.read_command(text, place)
            }
            Value::String(text) => {
                self.mention(text, origin, place, label);
                self.phrase(origin, place, key((place, text)));
            }
            other => self.phrase(origin, place, key((place, other))),
        }
    }

    /// A command's own line names what it works on. In the text of a file that it writes, only paths count.
    fn read_command(&mut self, command: &str, place: Key) {
        let command = head(command, BYTES);
        let (first, last) = (
            command.lines().next().unwrap_or_default(),
            command.lines().next_back().unwrap_or_default(),
        );
        for line in command.lines() {
            let is_outer = std::ptr::eq(line, first) || std::ptr::eq(line, last);
            let mut before = "";
            for piece in line.split_whitespace() {
                let sign = if before.starts_with(['>', '<', '-', '&', '|']) {
                    head(before, 2)
                } else {
                    ""
                };
                for word in tokens::words(piece).filter(|word| {
                    tokens::is_path(word) || (is_outer && line.len() < 120 && *word == piece)
                }) {
                    self.mention(word, Origin::Argument, key((place, sign, is_outer)), &[]);
                }
                before = piece;
            }
        }
    }

    fn read_output(&mut self, output: &str, kind: Key) {
        let is_one_value = !output.trim().contains(char::is_whitespace);
        for word in tokens::words(output)
            .filter(|word| is_one_value || tokens::is_path(word) || word.contains(char::is_numeric))
        {
            if !word.chars().all(char::is_numeric) || is_one_value {
                self.mention(word, Origin::Result, key((kind, is_one_value)), &[]);
            }
        }
        // An output's verdict is at one of its ends.
        let count = output.lines().count();
        for (_, line) in
            output.lines().enumerate().filter(|&(number, _)| number < 14 || number + 3 >= count)
        {
            let topic = line.split_once(':').map_or(kind, |(topic, _)| key(topic));
            for piece in line
                .split([':', '|', ','])
                .map(str::trim)
                .filter(|piece| (1..100).contains(&piece.len()))
            {
                self.phrase(Origin::Result, topic, key((topic, piece)));
            }
        }
    }

    fn mention(&mut self, text: &str, origin: Origin, place: Key, label: &[Key]) {
        let has_room = self.mentions.len() < MENTIONS
            || (origin == Origin::Argument && self.mentions.len() < 2 * MENTIONS);
        let is_repeat =
            || self.mentions.last().is_some_and(|last| *last.text == *text && last.place == place);
        if has_room && (2..=120).contains(&text.len()) && !is_repeat() {
            self.mentions.push(Mention {
                text: text.into(),
                id: key(text),
                form: tokens::form(text),
                origin,
                place,
                label: label.into(),
            });
        }
    }

    fn phrase(&mut self, origin: Origin, topic: Key, phrase: Key) {
        if origin == Origin::Result && self.phrases.len() < PHRASES {
            self.phrases.push((topic, phrase));
        }
    }
}

pub(super) fn calls_key<'a>(speaker: Speaker, calls: impl IntoIterator<Item = &'a Call>) -> Key {
    calls.into_iter().fold(key(speaker), |sum, call| key((sum, call)))
}
