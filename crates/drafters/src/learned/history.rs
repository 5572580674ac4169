//! A run so far, as far back as guesses look. Its size is bounded, so a copy is cheap.

use std::collections::VecDeque;
use std::sync::Arc;

use runahead_trajectory::{Speaker, Turn};

use super::digest::Digest;
use super::tokens::{Key, key};

/// How many turns are remembered.
const WINDOW: usize = 64;

#[derive(Clone)]
pub(super) struct History {
    /// The model whose calls are guessed.
    pub(super) actor: Key,
    /// The user's first message, which is never forgotten.
    pub(super) task: Option<Arc<Digest>>,
    /// Newest first.
    pub(super) turns: VecDeque<Arc<Digest>>,
    /// Of the actor's turns with calls: how many there were, and what came beside the calls.
    pub(super) habits: Habits,
}

/// Counts of an actor's turns with calls.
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

    /// Something of the turn `age` turns ago, or 0 before the start.
    pub(super) fn at(&self, age: usize, part: impl Fn(&Digest) -> Key) -> Key {
        self.turns.get(age).map_or(0, |digest| part(digest))
    }

    pub(super) fn task_key(&self) -> Key {
        key(self.task.as_ref().map(|task| &task.stems))
    }

    /// The newest turn of a speaker that has prose.
    pub(super) fn last_said(&self, speaker: Speaker) -> Option<&Digest> {
        self.turns
            .iter()
            .map(|it| &**it)
            .find(|it| it.turn.speaker == speaker && !it.stems.is_empty())
    }
}
