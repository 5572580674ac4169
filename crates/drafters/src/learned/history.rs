//! Holds the recent turns of a run. Their number is bounded, so a copy of a history is cheap.

use std::collections::VecDeque;
use std::sync::Arc;

use runahead_trajectory::{Speaker, Turn};

use super::digest::Digest;
use super::tokens::{Key, key};

/// A history remembers this many turns.
const WINDOW: usize = 64;

#[derive(Clone)]
pub(super) struct History {
    /// This key names the model whose calls are guessed.
    pub(super) actor: Key,
    /// The task is the user's first message, which is never forgotten.
    pub(super) task: Option<Arc<Digest>>,
    /// The newest turn comes first, so a turn's index is its age.
    pub(super) turns: VecDeque<Arc<Digest>>,
    /// The habits cover the whole run, including turns that have left the window.
    pub(super) habits: Habits,
}

/// Counts an actor's turns with calls, and how many of them had no prose or no reasoning.
#[derive(Clone, Copy, Default)]
pub(super) struct Habits {
    pub(super) turns: u32,
    pub(super) without_prose: u32,
    pub(super) without_reasoning: u32,
}

impl Habits {
    pub(super) fn add(&mut self, turn: &Turn) {
        self.turns += 1;
        self.without_prose += u32::from(turn.text.is_empty());
        self.without_reasoning += u32::from(turn.reasoning.is_none());
    }
}

impl History {
    pub(super) fn new(actor: Option<&str>) -> Self {
        Self { actor: key(actor), task: None, turns: VecDeque::new(), habits: Habits::default() }
    }

    pub(super) fn push(&mut self, digest: Arc<Digest>) {
        match digest.turn.speaker {
            Speaker::System => return,
            Speaker::User => drop(self.task.get_or_insert_with(|| digest.clone())),
            Speaker::Actor if digest.each_call.is_empty() => {}
            Speaker::Actor => self.habits.add(&digest.turn),
        }
        self.turns.truncate(WINDOW - 1);
        self.turns.push_front(digest);
    }

    /// Returns one key of the turn that is `age` turns old, or 0 if there is no such turn.
    pub(super) fn at(&self, age: usize, part: impl Fn(&Digest) -> Key) -> Key {
        self.turns.get(age).map_or(0, |digest| part(digest))
    }

    pub(super) fn task_key(&self) -> Key {
        key(self.task.as_ref().map(|task| &task.stems))
    }

    /// Returns the stems of the speaker's newest turn that has any.
    pub(super) fn last_said(&self, speaker: Speaker) -> &[Key] {
        let own = self.turns.iter().filter(|digest| digest.turn.speaker == speaker);
        own.map(|digest| &digest.stems[..]).find(|stems| !stems.is_empty()).unwrap_or_default()
    }
}
