//! Queues the messages that are to be sent in the user's name.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;

/// A line that the user has typed during the run.
pub enum Typed {
    /// The model gets this line before its next turn.
    Steer(String),
    /// The model gets this line when it would otherwise finish.
    FollowUp(String),
}

pub(crate) struct User {
    typed: Receiver<Typed>,
    pub(super) steering: VecDeque<String>,
    follow_ups: VecDeque<String>,
}

impl User {
    pub(crate) fn new(first_words: Option<String>, typed: Receiver<Typed>) -> Self {
        Self { typed, steering: first_words.into_iter().collect(), follow_ups: VecDeque::new() }
    }

    pub(super) fn next_words(&mut self, would_finish: bool) -> Option<String> {
        for line in self.typed.try_iter() {
            match line {
                Typed::Steer(text) => self.steering.push_back(text),
                Typed::FollowUp(text) => self.follow_ups.push_back(text),
            }
        }
        self.steering.pop_front().or_else(|| self.follow_ups.pop_front_if(|_| would_finish))
    }
}
