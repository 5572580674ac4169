//! Walks the tree, gives its nodes their results, and lists the work that they could use.

use runahead_trajectory::{Call, Observation};

use super::AFTER_A_MISS;
use crate::tree::{NodeId, Question, Request};
use crate::{Command, Engine, Settings, SpeculationId};

/// Where no lookahead needs it, a chain is drafted further only while it is this likely.
const LIKELY_ENOUGH: f64 = 0.15;

/// The way from the root to a node.
#[derive(Clone)]
struct Path {
    depth: usize,
    /// The chance that the actor makes these calls.
    chance: f64,
    /// The chance that it will also have been asked about this very history.
    prompt_chance: f64,
    /// The speculations that stand for its calls, and those of them that wrote.
    used: Vec<SpeculationId>,
    writers: Vec<SpeculationId>,
    /// Some call on it has not finished, so a fork would lack that call's writes.
    is_partial: bool,
    /// Every turn on it has results, real or guessed.
    is_prompt: bool,
    last_answer: Option<NodeId>,
}

/// What the tree could use.
#[derive(Default)]
pub(super) struct Wishes {
    pub(super) requests: Vec<Prompt>,
    pub(super) speculations: Vec<Wish>,
    /// Those that stand for a node, with its chance.
    pub(super) in_use: Vec<(SpeculationId, f64)>,
}

/// A history that the actor has not answered yet.
pub(super) struct Prompt {
    pub(super) node: NodeId,
    pub(super) chance: f64,
    pub(super) depth: usize,
}

/// A call that no speculation stands for yet.
pub(super) struct Wish {
    pub(super) call: Call,
    pub(super) parents: Vec<SpeculationId>,
    pub(super) chance: f64,
    pub(super) node: NodeId,
    pub(super) last_answer: Option<NodeId>,
}

impl Engine {
    pub(super) fn wishes(&mut self) -> Wishes {
        let (used, writers) = Default::default();
        let root = Path {
            depth: 0,
            chance: 1.0,
            prompt_chance: 1.0,
            used,
            writers,
            is_partial: false,
            is_prompt: true,
            last_answer: None,
        };
        let mut wishes = Wishes::default();
        self.visit(self.tree.root, &root, &mut wishes);
        wishes
    }

    fn visit(&mut self, id: NodeId, path: &Path, wishes: &mut Wishes) {
        let is_answered = matches!(self.tree[id].request, Request::Answered(_));
        if path.is_prompt && !is_answered {
            wishes.requests.push(Prompt {
                node: id,
                chance: path.prompt_chance,
                depth: path.depth,
            });
            if self.has_drafter
                && self.tree[id].draft == Question::Unasked
                && path.depth < self.settings.depth
                && self.is_worth_following(path)
            {
                let ticket = self.next_number();
                self.tree[id].draft = Question::Pending(ticket);
                self.out.push(Command::Draft { ticket, ahead: self.tree.ahead(id) });
            }
        }
        for rank in 0..self.tree[id].children.len().min(self.settings.width) {
            let child = self.tree[id].children[rank];
            let node = &self.tree[child];
            let (depth, chance) = (path.depth + 1, path.chance * node.chance);
            if depth > self.settings.depth || chance < self.settings.min_tool_chance {
                self.abandon(child);
                continue;
            }
            let trust = match (node.is_answer, self.settings.asks_about_drafts) {
                (true, _) => 1.0,
                (false, true) => self.budget.trust(),
                (false, false) => 0.0,
            };
            let prompt_chance = path.prompt_chance * node.chance * node.silence * trust;
            let last_answer = node.is_answer.then_some(child).or(path.last_answer);
            let mut path = Path { depth, chance, prompt_chance, last_answer, ..path.clone() };
            path.is_prompt &= !node.is_streamed;
            self.bind(child, &mut path, wishes);
            self.visit(child, &path, wishes);
        }
        for rank in self.settings.width..self.tree[id].children.len() {
            self.abandon(self.tree[id].children[rank]);
        }
    }

    /// A node that is out of reach holds no slot.
    fn abandon(&mut self, id: NodeId) {
        if self.tree[id].assumed.is_some() {
            self.tree.clear(id, &mut self.fallen);
        }
    }

    /// A chain is worth following while it is likely enough to hide tools, or for the lookahead on
    /// a guess of even odds at its end.
    fn is_worth_following(&self, path: &Path) -> bool {
        let Settings { actor_slots, min_request_chance, .. } = self.settings;
        path.chance >= LIKELY_ENOUGH
            || (actor_slots > 1 && path.prompt_chance * 0.5 > min_request_chance * AFTER_A_MISS)
    }

    /// Finds the speculations that stand for a node's calls, and from them its results.
    fn bind(&mut self, id: NodeId, path: &mut Path, wishes: &mut Wishes) {
        let verifier = self.verifier.as_ref().filter(|_| path.depth == 1);
        let served = verifier.map_or(&[][..], |verifier| &verifier.served);
        let mut results: Vec<Observation> =
            served.iter().filter_map(|action| action.result.clone()).collect();
        let (mut speculations, calls) = (Vec::new(), &self.tree[id].calls);
        for (index, call) in calls.iter().enumerate().skip(served.len()) {
            let is_being_served = verifier.is_some() && index == served.len();
            let found = match verifier.filter(|_| is_being_served) {
                Some(verifier) => verifier.current(),
                None => self.stand_in(call, path),
            };
            // Where independence can be verified, a call need not wait for those before it. It gets
            // one such try, or it would run again each time that one of them finished.
            let may_overtake = self.settings.tracks_dependencies
                && (self.tree[id].is_answer || self.tree[id].is_streamed || path.is_prompt)
                && self.pool.iter().all(|(_, it)| it.call != *call);
            if found.is_none() && !is_being_served && (!path.is_partial || may_overtake) {
                wishes.speculations.push(Wish {
                    call: call.clone(),
                    parents: path.writers.clone(),
                    chance: path.chance,
                    node: id,
                    last_answer: path.last_answer,
                });
            }
            speculations.extend(found);
            path.used.extend(found);
            wishes.in_use.extend(found.map(|found| (found, path.chance)));
            let speculation = found.and_then(|found| self.pool.get(found));
            match speculation
                .filter(|it| it.is_fresh || !it.parents.is_empty())
                .and_then(|it| it.finished.as_ref())
            {
                Some(finished) => {
                    results.push(finished.result.clone());
                    path.writers.extend(found.filter(|_| finished.wrote));
                }
                None => path.is_partial = true,
            }
        }
        let is_complete = results.len() == calls.len();
        self.tree[id].speculations = speculations;
        if is_complete {
            self.tree.assume(id, &Vec::from_iter(&results), 1.0, &mut self.fallen);
        } else if path.is_prompt {
            self.guess_results(id, path);
        }
        match &self.tree[id].assumed {
            Some((_, certainty)) if *certainty < 1.0 && !self.settings.asks_about_guesses => {
                path.prompt_chance = 0.0
            }
            Some((_, certainty)) => path.prompt_chance *= certainty,
            None => path.is_prompt = false,
        }
    }

    /// The newest speculation of a call whose fork held just the writes on the path.
    fn stand_in(&self, call: &Call, path: &Path) -> Option<SpeculationId> {
        let mut candidates =
            self.pool.iter().rev().filter(|(id, it)| it.call == *call && !path.used.contains(id));
        candidates.find(|(_, it)| it.parents == path.writers).map(|(id, _)| id)
    }

    /// Asks for a guess of the results that a lookahead has waited long enough for.
    fn guess_results(&mut self, id: NodeId, path: &Path) {
        let is_wanted = self.has_drafter && self.is_worth_following(path);
        let node = &mut self.tree[id];
        let Some(patience) = self.settings.guess_after.filter(|_| is_wanted) else { return };
        if node.assumed.is_some() || node.guess != Question::Unasked {
            return;
        }
        let is_new = node.waiting_since.is_none();
        let due = *node.waiting_since.get_or_insert(self.now) + patience;
        if self.now >= due {
            let (calls, parent) =
                (node.calls.clone(), node.parent.expect("only the root has no parent"));
            let ticket = self.next_number();
            self.tree[id].guess = Question::Pending(ticket);
            self.out.push(Command::Guess { ticket, ahead: self.tree.ahead(parent), calls });
        } else if is_new {
            self.out.push(Command::WakeAt(due));
        }
    }
}
