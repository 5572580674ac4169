//! Which histories the actor is asked about.

use super::wishes::Prompt;
use super::{AFTER_A_MISS, PREEMPT};
use crate::tree::{Answer, NodeId, Request};
use crate::{Command, Engine, Event};

/// How many turns' worth of evidence it takes to halve the weight of the drafter's own chances.
const BENEFIT_OF_DOUBT: f64 = 6.0;

/// The requests spent so far, and how well the drafter's chances have held.
#[derive(Default)]
pub(crate) struct Budget {
    requests: usize,
    confirmed: usize,
    promised: f64,
    foreseen: f64,
    /// The confirmed turns with calls, and those of them with reasoning.
    acted: usize,
    reasoned: usize,
}

impl Budget {
    pub(crate) fn confirm(&mut self, answer: &Answer) {
        self.confirmed += 1;
        self.promised += answer.promised;
        self.foreseen += f64::from(u8::from(answer.was_foreseen));
        if !answer.reply.calls.is_empty() {
            self.acted += 1;
            self.reasoned += usize::from(answer.reply.reasoning.is_some());
        }
    }

    /// The share of the turns with calls that had no reasoning, or 1 before the first.
    pub(crate) fn share_without_reasoning(&self) -> f64 {
        1.0 - self.reasoned as f64 / self.acted.max(1) as f64
    }

    /// Chains are then short, so even an early request has most of its latency before it.
    fn mostly_misses(&self) -> bool {
        self.foreseen * 2.0 < self.confirmed as f64
    }

    /// Falls below 1 where guesses do not come true as often as they claim.
    pub(super) fn trust(&self) -> f64 {
        ((self.foreseen + BENEFIT_OF_DOUBT) / (self.promised + BENEFIT_OF_DOUBT)).min(1.0)
    }
}

impl Engine {
    pub(super) fn spend_actor_slots(&mut self, mut wishes: Vec<Prompt>) {
        wishes.sort_by(|a, b| b.chance.total_cmp(&a.chance).then(a.depth.cmp(&b.depth)));
        let is_in_flight =
            |it: &Prompt| matches!(self.tree[it.node].request, Request::InFlight { .. });
        let (mut in_flight, waiting): (Vec<_>, Vec<_>) = wishes.into_iter().partition(is_in_flight);
        if self.now < self.throttled_until {
            in_flight.extract_if(.., |it| it.depth > 0).for_each(|it| self.cancel_request(it.node));
        }
        let mut free = self.settings.actor_slots.saturating_sub(in_flight.len());
        for Prompt { node, chance, depth } in waiting {
            let is_own = depth == 0;
            if !is_own && !self.may_look_ahead(node, chance) {
                continue;
            }
            if free == 0 {
                let is_worse =
                    |it: &mut Prompt| it.depth > 0 && (is_own || chance > it.chance * PREEMPT);
                let Some(victim) = in_flight.pop_if(is_worse) else { break };
                self.cancel_request(victim.node);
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
        let (is_own, is_long_wait) = match self.tree[self.tree.root].request {
            Request::InFlight { is_early, .. } => {
                (!is_early, !is_early || self.budget.mostly_misses())
            }
            _ => (false, false),
        };
        // Any lookahead may yet be wasted, even one that the committed path has reached: it can fail.
        // Counting them all so keeps the cap true whenever the run ends.
        let extra =
            (self.budget.requests + 1).saturating_sub(self.budget.confirmed + usize::from(is_own));
        let due = self.budget.confirmed + usize::from(self.verifier.is_none());
        let is_generous = is_long_wait && self.budget.trust() > 0.5;
        matches!(self.tree[node].request, Request::Unasked)
            && self.settings.actor_slots > 1
            && !self.is_in_macro()
            && self.now >= self.throttled_until
            && chance
                > self.settings.min_request_chance * if is_generous { AFTER_A_MISS } else { 1.0 }
            && self.settings.max_extra_requests.is_none_or(|cap| extra as f64 <= cap * due as f64)
    }
}
