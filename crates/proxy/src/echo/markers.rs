//! Where a client moves its `cache_control` markers from turn to turn.
//!
//! The newest turn gets those of its example. This is about when the older ones lose theirs. A
//! message's age is the number of answers that follow it.

use serde_json::Value;

use crate::request::Request;

pub(super) const MARKER: &str = "cache_control";

/// Providers take four.
const MOST_MARKERS: usize = 16;

#[derive(Clone)]
pub(super) struct Markers {
    /// The age at which a message loses its marker. One that has outlived it stays for good.
    reach: usize,
    /// A marker before the first answer stays.
    keeps_opening: bool,
    /// A text was a block only to hold its marker, and is a plain string without it.
    unwraps: bool,
}

impl Default for Markers {
    fn default() -> Self {
        Self { reach: 1, keeps_opening: false, unwraps: false }
    }
}

struct Marked {
    index: usize,
    message: Value,
    age: usize,
    is_opening: bool,
}

impl Markers {
    /// `after` is one turn further than `before`.
    pub(super) fn learn(&mut self, before: &Request, after: &Request) {
        let (mut lost, mut kept) = (Vec::new(), Vec::new());
        for mut old in marked(before).into_iter().filter(|it| it.index < after.messages.len()) {
            old.age += 1;
            let mut new = after.message(old.index).value();
            if strip(&mut new, false) {
                kept.push(old);
                continue;
            }
            let mut unwrapped = old.message.clone();
            strip(&mut old.message, false);
            strip(&mut unwrapped, true);
            if unwrapped != old.message {
                self.unwraps = unwrapped == new;
            }
            lost.push(old);
        }
        if let Some(age) = lost.iter().map(|it| it.age).min() {
            self.reach = age;
        } else if kept.iter().any(|it| it.age >= self.reach && !it.is_opening) {
            self.reach = usize::MAX;
        }
        self.keeps_opening |= kept.iter().any(|it| it.is_opening && it.age >= self.reach);
        self.keeps_opening &= !lost.iter().any(|it| it.is_opening);
    }

    /// The messages of a request that lose their markers within so many turns, without them.
    pub(super) fn left_behind(&self, request: &Request, turns: usize) -> Vec<(usize, Value)> {
        let is_moving = |it: &Marked| it.age < self.reach && !(it.is_opening && self.keeps_opening);
        let left =
            marked(request).into_iter().filter(|it| is_moving(it) && it.age + turns >= self.reach);
        Vec::from_iter(left.map(|mut it| {
            self.remove(&mut it.message);
            (it.index, it.message)
        }))
    }

    pub(super) fn age(&self, message: &mut Value, age: usize) {
        if age >= self.reach {
            self.remove(message);
        }
    }

    pub(super) fn remove(&self, part: &mut Value) {
        strip(part, self.unwraps);
    }
}

/// The newest first. A system prompt's marker never moves.
fn marked(request: &Request) -> Vec<Marked> {
    let indices = || 0..request.messages.len();
    let mut found = Vec::new();
    for index in
        indices().rev().filter(|&it| request.message(it).0.contains(MARKER)).take(MOST_MARKERS)
    {
        let message = request.message(index).value();
        let is_system = message["role"] == "system" || message["role"] == "developer";
        if !is_system && strip(&mut message.clone(), false) {
            found.push(Marked { index, message, age: 0, is_opening: false });
        }
    }
    if !found.is_empty() {
        let answers = Vec::from_iter(indices().filter(|&it| request.is_answer(it)));
        for it in &mut found {
            it.age = answers.iter().filter(|&&answer| answer > it.index).count();
            it.is_opening = it.age == answers.len();
        }
    }
    found
}

/// Takes the markers off a message or a block and off what it contains. Returns whether it had any.
fn strip(part: &mut Value, unwraps: bool) -> bool {
    let Some(fields) = part.as_object_mut() else { return false };
    let is_marked = fields.get(MARKER).is_some_and(|it| !it.is_null());
    if is_marked {
        fields.remove(MARKER);
    }
    let Some(content) = fields.get_mut("content") else { return is_marked };
    let mut holds_marker = false;
    for block in content.as_array_mut().into_iter().flatten() {
        holds_marker |= strip(block, unwraps);
    }
    if holds_marker && unwraps && content[0]["type"] == "text" && content.get(1).is_none() {
        *content = content[0]["text"].take();
    }
    is_marked || holds_marker
}
