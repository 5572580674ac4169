//! Which calls run early, and which of their results are kept.

use std::collections::VecDeque;

use runahead_trajectory::Call;

use super::PREEMPT;
use super::wishes::Wish;
use crate::{Command, Draft, Engine, Miss, SpeculationId};

/// Finished speculations that no guess points to are kept for later turns, up to this many.
const SPARE: usize = 24;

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

impl Engine {
    pub(super) fn spend_tool_slots(
        &mut self,
        mut wishes: Vec<Wish>,
        in_use: &mut Vec<(SpeculationId, f64)>,
    ) {
        wishes.sort_by(|a, b| b.chance.total_cmp(&a.chance));
        let mut started: Vec<SpeculationId> = Vec::new();
        for Wish { call, mut parents, chance, node, last_answer } in wishes {
            parents.retain(|&parent| self.pool.get(parent).is_some());
            let is_twin = |id: &SpeculationId| {
                self.pool.get(*id).is_some_and(|it| it.call == call && it.parents == parents)
            };
            if !self.pool.may_try(&call)
                || started.iter().any(is_twin)
                || self.has_forerunner(&call, &parents, chance, in_use)
            {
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

    /// Whether a likelier guess of this call is running on an earlier fork. That one serves unless
    /// it reads what the steps between write, and a second run beside it would only slow it.
    fn has_forerunner(
        &self,
        call: &Call,
        parents: &[SpeculationId],
        chance: f64,
        in_use: &[(SpeculationId, f64)],
    ) -> bool {
        let likelier = in_use.iter().filter(|used| used.1 > chance);
        self.settings.tracks_dependencies
            && likelier.filter_map(|used| self.pool.get(used.0)).any(|it| {
                it.call == *call && it.finished.is_none() && parents.starts_with(&it.parents)
            })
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

    pub(super) fn start_pinned(&mut self) {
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
    pub(super) fn tidy_pool(&mut self, in_use: &[(SpeculationId, f64)]) {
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
