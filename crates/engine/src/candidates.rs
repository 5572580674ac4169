//! Walks the tree, gives its nodes their results, and lists the work that they could use.
//!
//! The walk also asks the drafter about each node that is worth following.

use runahead_trajectory::{Call, Observation};

use crate::draft::slowness;
use crate::greedy::SHARE_OF_LEAST_CHANCE_IN_A_LONG_WAIT;
use crate::ids::NodeId;
use crate::state::State;
use crate::tree::Request;
use crate::{Candidate, Command, DraftId, SpeculationId, VoidCause};

/// Where no lookahead needs it, a chain is drafted further only while it is this likely.
const LEAST_CHANCE_TO_DRAFT_ON: f64 = 0.15;

/// The work that the tree could use.
#[derive(Default)]
pub(crate) struct Candidates {
    /// The histories that the actor has not answered yet. The committed one is among them.
    pub(crate) prompts: Vec<(NodeId, Candidate)>,
    /// The calls that no speculation stands for yet.
    pub(crate) calls: Vec<WantedCall>,
    /// The speculations that stand for a node's call. One may stand for several.
    pub(crate) in_use: Vec<(SpeculationId, Candidate)>,
}

pub(crate) struct WantedCall {
    pub(crate) call: Call,
    pub(crate) parents: Vec<SpeculationId>,
    pub(crate) candidate: Candidate,
    pub(crate) node: NodeId,
    pub(crate) last_answer: Option<NodeId>,
}

/// The way from the root to a node.
#[derive(Clone, Default)]
struct Path {
    depth: usize,
    /// The chance that the actor makes these calls.
    chance: f64,
    /// The chance that it will also have been asked about this very history.
    prompt_chance: f64,
    /// The speculations that stand for the path's calls.
    used: Vec<SpeculationId>,
    /// Those of them that wrote.
    writers: Vec<SpeculationId>,
    /// Some call on the path has not finished, so a fork would lack that call's writes.
    is_partial: bool,
    /// Every turn on the path has results, real or guessed, so the actor can be asked about it.
    is_prompt: bool,
    /// The last node on the path that is an answer of the actor, and not a draft.
    last_answer: Option<NodeId>,
}

impl Candidates {
    pub(crate) fn collect(state: &mut State) -> Self {
        let root = Path { chance: 1.0, prompt_chance: 1.0, is_prompt: true, ..Path::default() };
        let mut candidates = Self::default();
        candidates.visit(state, state.tree.root, &root);
        state.stop_cancelled();
        candidates
    }

    fn visit(&mut self, state: &mut State, id: NodeId, path: &Path) {
        let request = &state.tree[id].request;
        if path.is_prompt && !matches!(request, Request::Answered(_)) {
            let (chance, depth) = (path.prompt_chance, path.depth);
            let is_running = matches!(request, Request::InFlight { .. });
            // A lookahead that has failed is sent again only once its history is committed.
            if depth == 0 || !matches!(request, Request::Failed) {
                self.prompts.push((id, Candidate { chance, depth, is_running, ..<_>::default() }));
            }
            if state.tree[id].drafter_asked_at.is_none()
                && depth < state.settings.depth
                && is_worth_following(state, path)
            {
                let question = DraftId(state.next_number());
                state.tree[id].drafter_asked_at = Some(state.now);
                state.tree[id].drafts.push(question);
                state.out.push(Command::Draft { id: question, ahead: state.tree.ahead(id) });
            }
        }
        for rank in 0..state.tree[id].children.len() {
            let child = state.tree[id].children[rank];
            let (node, settings) = (&state.tree[child], &state.settings);
            let (depth, chance) = (path.depth + 1, path.chance * node.chance);
            let is_unlikely = chance * slowness(node.seconds) < settings.min_tool_chance;
            if rank >= settings.width || depth > settings.depth || is_unlikely {
                // A node that is out of reach must hold no slot.
                if node.assumed.is_some() {
                    state.tree.clear(child, VoidCause::Preempted);
                }
                continue;
            }
            let trust = match (node.is_answer, settings.asks_about_drafts) {
                (true, _) => 1.0,
                (false, true) => state.accuracy.trust(),
                (false, false) => 0.0,
            };
            let prompt_chance = path.prompt_chance * node.chance * node.silence * trust;
            let last_answer = node.is_answer.then_some(child).or(path.last_answer);
            let mut path = Path { depth, chance, prompt_chance, last_answer, ..path.clone() };
            path.is_prompt &= !node.is_streamed;
            self.bind(state, child, &mut path);
            self.visit(state, child, &path);
        }
    }

    /// Finds the speculations that stand for a node's calls, and from them its results.
    fn bind(&mut self, state: &mut State, id: NodeId, path: &mut Path) {
        let (node, pool) = (&state.tree[id], &state.pool);
        let verifier = state.verifier.as_ref().filter(|_| path.depth == 1);
        let served = verifier.map_or(&[][..], |verifier| &verifier.served);
        let mut results: Vec<&Observation> = served.iter().flat_map(|step| &step.result).collect();
        let (chance, seconds, depth) = (path.chance, node.seconds, path.depth);
        let candidate = Candidate { chance, seconds, depth, ..Candidate::default() };
        let mut speculations = Vec::new();
        for (index, call) in node.calls.iter().enumerate().skip(served.len()) {
            let is_being_served = verifier.is_some() && index == served.len();
            let found = match is_being_served {
                true => state.awaited().and_then(|id| pool.get(id)),
                // The newest speculation whose fork held just the writes on the path stands for it.
                false => pool.iter().rev().find(|early| {
                    early.call == *call
                        && early.parents == path.writers
                        && !path.used.contains(&early.id)
                }),
            };
            // Where independence can be verified, a call need not wait for those before it. It gets
            // one such try, or it would run again each time that one of them finished.
            let may_overtake = || {
                state.settings.tracks_dependencies
                    && (node.is_answer || node.is_streamed || path.is_prompt)
                    && pool.iter().all(|early| early.call != *call)
            };
            if let Some(found) = found {
                speculations.push(found.id);
                path.used.push(found.id);
                self.in_use.push((found.id, candidate.clone()));
            } else if !is_being_served && (!path.is_partial || may_overtake()) {
                self.calls.push(WantedCall {
                    call: call.clone(),
                    parents: path.writers.clone(),
                    candidate: candidate.clone(),
                    node: id,
                    last_answer: path.last_answer,
                });
            }
            let usable = found.filter(|early| early.is_fresh || !early.parents.is_empty());
            match usable.and_then(|early| Some((early.id, early.finished.as_ref()?))) {
                Some((id, finished)) => {
                    results.push(&finished.result);
                    path.writers.extend(finished.wrote.then_some(id));
                }
                None => path.is_partial = true,
            }
        }
        if results.len() == node.calls.len() {
            state.tree.assume(id, &results, 1.0);
        } else if path.is_prompt && is_worth_following(state, path) {
            guess_results(state, id);
        }
        state.tree[id].speculations = speculations;
        match state.tree[id].assumed {
            Some((_, ..1.0)) if !state.settings.asks_about_guesses => path.prompt_chance = 0.0,
            Some((_, certainty)) => path.prompt_chance *= certainty,
            None => path.is_prompt = false,
        }
    }
}

/// A chain is worth following while it is likely enough to hide tools, or while a guess of even odds
/// at its end could get a lookahead.
fn is_worth_following(State { settings, has_drafter, .. }: &State, path: &Path) -> bool {
    let least_chance = settings.min_request_chance * SHARE_OF_LEAST_CHANCE_IN_A_LONG_WAIT;
    *has_drafter
        && (path.chance >= LEAST_CHANCE_TO_DRAFT_ON
            || (settings.actor_slots > 1 && path.prompt_chance * 0.5 > least_chance))
}

/// Asks the drafter for a node's results, once the real ones have been waited for long enough.
fn guess_results(state: &mut State, id: NodeId) {
    let node = &mut state.tree[id];
    let is_open = node.assumed.is_none() && node.guess.is_none();
    let Some(patience) = state.settings.guess_after.filter(|_| is_open) else { return };
    let is_new = node.waiting_since.is_none();
    let due = *node.waiting_since.get_or_insert(state.now) + patience;
    if state.now >= due {
        let (calls, parent) = (node.calls.clone(), node.parent.expect("it is not the root"));
        let question = DraftId(state.next_number());
        state.tree[id].guess = Some(question);
        state.out.push(Command::Guess { id: question, ahead: state.tree.ahead(parent), calls });
    } else if is_new {
        state.out.push(Command::WakeAt(due));
    }
}
