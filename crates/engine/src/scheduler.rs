//! Spends tool slots and actor slots on the guesses that are likeliest to be used.
//!
//! A lookahead costs one request and saves about one latency, and a speculation costs and saves
//! about its own duration. So the expected saving per cost is the chance of being used, and the
//! scheduler ranks by that. It plans afresh after every input; the tree is small.

use std::collections::VecDeque;

use runahead_trajectory::{Call, Observation};

use crate::tree::{Answer, NodeId, Question, Request};
use crate::{Command, Draft, Engine, Event, Miss, Settings, SpeculationId};

/// Work in progress gives way only to work that is this many times likelier.
const PREEMPT: f64 = 3.0;

/// Where no lookahead needs it, a chain is drafted further only while it is this likely.
const LIKELY_ENOUGH: f64 = 0.15;

/// While the actor is on a turn that nothing foresaw, a lookahead can save a whole latency, and
/// waiting will not make it any likelier. So it then needs only this share of the least chance,
/// unless the drafter has lost half its trust.
const AFTER_A_MISS: f64 = 0.1;

/// Finished speculations that no guess points to are kept for later turns, up to this many.
const SPARE: usize = 24;

/// How many turns' worth of evidence it takes to halve the weight of the drafter's own chances.
const BENEFIT_OF_DOUBT: f64 = 6.0;

/// The requests spent so far, and how well the drafter's chances have held.
#[derive(Default)]
pub(crate) struct Budget {
    requests: usize,
    confirmed: usize,
    promised: f64,
    foreseen: f64,
}

impl Budget {
    pub(crate) fn confirm(&mut self, answer: &Answer) {
        self.confirmed += 1;
        self.promised += answer.promised;
        self.foreseen += f64::from(u8::from(answer.was_foreseen));
    }

    /// Falls below 1 where guesses do not come true as often as they claim.
    fn trust(&self) -> f64 {
        ((self.foreseen + BENEFIT_OF_DOUBT) / (self.promised + BENEFIT_OF_DOUBT)).min(1.0)
    }
}

/// The part of a pinned draft that has not started yet, and the speculations of the part that has.
pub(crate) struct PinnedChain {
    calls: VecDeque<Call>,
    started: Vec<SpeculationId>,
}

impl PinnedChain {
    pub(crate) fn new(draft: &Draft) -> Self {
        Self {
            calls: draft.turns.iter().flat_map(|turn| turn.calls.clone()).collect(),
            started: Vec::new(),
        }
    }
}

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
struct Wishes {
    requests: Vec<(NodeId, f64, usize)>,
    speculations: Vec<Wish>,
    /// Those that stand for a node, with its chance.
    in_use: Vec<(SpeculationId, f64)>,
}

struct Wish {
    call: Call,
    parents: Vec<SpeculationId>,
    chance: f64,
    node: NodeId,
    last_answer: Option<NodeId>,
}

impl Engine {
    pub(crate) fn schedule(&mut self) {
        self.start_pinned();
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
        self.clear_fallen();
        self.spend_actor_slots(wishes.requests);
        self.spend_tool_slots(wishes.speculations, &mut wishes.in_use);
        if self.verifier.is_none() {
            self.tidy_pool(&wishes.in_use);
        }
    }

    fn visit(&mut self, id: NodeId, path: &Path, wishes: &mut Wishes) {
        let is_answered = matches!(self.tree[id].request, Request::Answered(_));
        if path.is_prompt && !is_answered {
            wishes.requests.push((id, path.prompt_chance, path.depth));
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
            let silence = if self.settings.prose_matters() { node.silence } else { 1.0 };
            let trust = match (node.is_answer, self.settings.asks_about_drafts) {
                (true, _) => 1.0,
                (false, true) => self.budget.trust(),
                (false, false) => 0.0,
            };
            let (chance, prompt_chance) =
                (path.chance * node.chance, path.prompt_chance * node.chance * silence * trust);
            let last_answer = node.is_answer.then_some(child).or(path.last_answer);
            let mut path =
                Path { depth: path.depth + 1, chance, prompt_chance, last_answer, ..path.clone() };
            path.is_prompt &= !node.is_streamed;
            if path.depth <= self.settings.depth && chance >= self.settings.min_tool_chance {
                self.bind(child, &mut path, wishes);
                self.visit(child, &path, wishes);
            } else {
                self.abandon(child);
            }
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

    fn spend_actor_slots(&mut self, mut wishes: Vec<(NodeId, f64, usize)>) {
        wishes.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.2.cmp(&b.2)));
        let is_in_flight = |&(node, ..): &(NodeId, f64, usize)| {
            matches!(self.tree[node].request, Request::InFlight { .. })
        };
        let (mut in_flight, waiting): (Vec<_>, Vec<_>) = wishes.into_iter().partition(is_in_flight);
        if self.now < self.throttled_until {
            let early = Vec::from_iter(in_flight.extract_if(.., |&mut (.., depth)| depth > 0));
            early.into_iter().for_each(|(node, ..)| self.cancel_request(node));
        }
        let mut free = self.settings.actor_slots.saturating_sub(in_flight.len());
        for (node, chance, depth) in waiting {
            let is_own = depth == 0;
            if !is_own && !self.may_look_ahead(node, chance) {
                continue;
            }
            if free == 0 {
                let is_worse = |&mut (_, other, depth): &mut (_, f64, _)| {
                    depth > 0 && (is_own || chance > other * PREEMPT)
                };
                let Some((victim, ..)) = in_flight.pop_if(is_worse) else { break };
                self.cancel_request(victim);
                free += 1;
            }
            free -= 1;
            let request = self.next_number();
            self.budget.requests += 1;
            self.tree[node].request = Request::InFlight { id: request, is_early: !is_own };
            self.log(Event::Ask { request, turn: self.turns + depth, ahead: depth, chance });
            self.out.push(Command::Ask { request, ahead: self.tree.ahead(node) });
        }
    }

    fn cancel_request(&mut self, node: NodeId) {
        if let Request::InFlight { id, .. } = std::mem::take(&mut self.tree[node].request) {
            self.fallen.requests.push(id);
        }
        self.tree.stream(node, Vec::new(), &mut self.fallen);
        self.clear_fallen();
    }

    fn may_look_ahead(&self, node: NodeId, chance: f64) -> bool {
        // Any lookahead may yet be wasted, even one that the committed path has reached: it can fail.
        // Counting them all so keeps the cap true whenever the run ends.
        let is_own =
            matches!(self.tree[self.tree.root].request, Request::InFlight { is_early: false, .. });
        let extra =
            (self.budget.requests + 1).saturating_sub(self.budget.confirmed + usize::from(is_own));
        let due = self.budget.confirmed + usize::from(self.verifier.is_none());
        let is_generous = is_own && self.budget.trust() > 0.5;
        matches!(self.tree[node].request, Request::Unasked)
            && self.settings.actor_slots > 1
            && !self.is_in_macro()
            && self.now >= self.throttled_until
            && chance
                > self.settings.min_request_chance * if is_generous { AFTER_A_MISS } else { 1.0 }
            && self.settings.max_extra_requests.is_none_or(|cap| extra as f64 <= cap * due as f64)
    }

    fn spend_tool_slots(&mut self, mut wishes: Vec<Wish>, in_use: &mut Vec<(SpeculationId, f64)>) {
        wishes.sort_by(|a, b| b.chance.total_cmp(&a.chance));
        let mut started: Vec<SpeculationId> = Vec::new();
        for Wish { call, mut parents, chance, node, last_answer } in wishes {
            parents.retain(|&parent| self.pool.get(parent).is_some());
            let is_twin = |id: &SpeculationId| {
                self.pool.get(*id).is_some_and(|it| it.call == call && it.parents == parents)
            };
            if !self.pool.may_try(&call) || started.iter().any(is_twin) {
                continue;
            }
            if !self.make_room(chance, in_use) {
                break;
            }
            let id = self.pool.start(call, parents, chance, self.now, &mut self.out);
            self.pool.get_mut(id).expect("it has just started").follows_answer = last_answer;
            self.tree[node].speculations.push(id);
            in_use.push((id, chance));
            started.push(id);
        }
    }

    /// Whether a tool slot is free, if need be after stopping a far less likely speculation.
    fn make_room(&mut self, chance: f64, in_use: &[(SpeculationId, f64)]) -> bool {
        let awaited = self.verifier.as_ref().and_then(|verifier| verifier.current());
        // An environment that tracks nothing cannot be forked in the middle of a call.
        if self.verifier.is_some() && awaited.is_none() && !self.settings.tracks_dependencies {
            return false;
        }
        let running =
            || self.pool.iter().filter(|&(id, it)| it.finished.is_none() && Some(id) != awaited);
        if running().count() < self.settings.tool_slots {
            return true;
        }
        let worth = |id| in_use.iter().filter(|used| used.0 == id).map(|used| used.1).sum::<f64>();
        let weakest = running()
            .filter(|(_, it)| !it.is_pinned)
            .map(|(id, _)| (id, worth(id)))
            .min_by(|a, b| a.1.total_cmp(&b.1));
        let Some((victim, _)) = weakest.filter(|&(_, worth)| chance > worth * PREEMPT) else {
            return false;
        };
        self.pool.reject(
            victim,
            Miss::passing("preempted", "a likelier guess needed the slot"),
            &mut self.out,
        );
        true
    }

    fn start_pinned(&mut self) {
        let mut chains = std::mem::take(&mut self.pinned);
        for chain in &mut chains {
            let links = || {
                chain
                    .started
                    .iter()
                    .filter_map(|&id| Some((id, self.pool.get(id)?.finished.as_ref())))
            };
            if links().any(|(_, finished)| finished.is_none()) {
                continue;
            }
            let parents = links()
                .filter(|(_, finished)| finished.is_some_and(|it| it.wrote))
                .map(|(id, _)| id)
                .collect();
            if !chain.calls.is_empty() && self.make_room(1.0, &[]) {
                let call = chain.calls.pop_front().expect("it is not empty");
                let id = self.pool.start(call, parents, 1.0, self.now, &mut self.out);
                self.pool.get_mut(id).expect("it has just started").is_pinned = true;
                chain.started.push(id);
            }
        }
        chains.retain(|chain| !chain.calls.is_empty());
        self.pinned = chains;
    }

    /// While the actor thinks, finds the results that the last steps made stale, one at a time, so
    /// that they can be run again in time. Drops the oldest of those that nothing points to.
    fn tidy_pool(&mut self, in_use: &[(SpeculationId, f64)]) {
        let is_in_use = |id| in_use.iter().any(|used| used.0 == id);
        let finished = || self.pool.iter().filter(|(_, it)| it.finished.is_some());
        let doubtful = finished().filter(|&(id, it)| !it.is_fresh && self.pool.stands_alone(id));
        let doubtful = doubtful.map(|(id, _)| id).max_by_key(|&id| is_in_use(id));
        if self.checking.is_none()
            && let Some(id) = doubtful
        {
            self.checking = Some(id);
            self.out.push(Command::Check(id));
        }
        let spare: Vec<_> = finished()
            .rev()
            .filter(|&(id, it)| !it.is_pinned && !is_in_use(id))
            .skip(SPARE)
            .map(|(id, _)| id)
            .collect();
        for id in spare {
            self.pool.reject(
                id,
                Miss::passing("unused", "newer results took its place"),
                &mut self.out,
            );
        }
    }
}
