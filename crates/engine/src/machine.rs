//! The state machine: what each input means, and how the committed history moves on.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use runahead_trajectory::{Call, Turn};

use crate::pool::{Pool, Speculation};
use crate::scheduler::{Budget, PinnedChain};
use crate::tree::{Fallen, NodeId, Question, Request, Tree};
use crate::verifier::Verifier;
use crate::{
    Command, Draft, DrafterReport, Event, Fidelity, Guess, Input, Miss, Reply, RequestId, Settings,
    SpeculationId, Ticket,
};

pub struct Engine {
    pub(crate) settings: Settings,
    pub(crate) tree: Tree,
    pub(crate) pool: Pool,
    /// Present from the confirmation of a turn until its last call is served.
    pub(crate) verifier: Option<Verifier>,
    pub(crate) pinned: Vec<PinnedChain>,
    pub(crate) budget: Budget,
    /// The finished speculation whose dependencies are being looked at.
    pub(crate) checking: Option<SpeculationId>,
    /// The actor's committed turns.
    pub(crate) turns: usize,
    pub(crate) has_drafter: bool,
    pub(crate) now: Duration,
    /// No lookahead is in flight before this time.
    pub(crate) throttled_until: Duration,
    pub(crate) fallen: Fallen,
    pub(crate) out: Vec<Command>,
    /// The calls that a macro will commit next, and the request that stands for the current one.
    macro_steps: VecDeque<Call>,
    macro_request: Option<(RequestId, Call)>,
    is_actors_turn: bool,
    serial_number: u64,
}

impl Engine {
    pub fn new(settings: Settings, has_drafter: bool) -> Self {
        let origin = settings.origin;
        Self {
            settings,
            tree: Tree::new(),
            pool: Pool::new(origin),
            verifier: None,
            pinned: Vec::new(),
            budget: Budget::default(),
            checking: None,
            turns: origin.turns,
            has_drafter,
            now: Duration::ZERO,
            throttled_until: Duration::ZERO,
            fallen: Fallen::default(),
            out: Vec::new(),
            macro_steps: VecDeque::new(),
            macro_request: None,
            is_actors_turn: false,
            serial_number: origin.id,
        }
    }

    /// The commands must be carried out in order. An input about something given up is ignored.
    pub fn handle(&mut self, input: Input, now: Duration) -> Vec<Command> {
        self.now = now;
        self.absorb(input);
        if self.is_actors_turn {
            self.follow_committed_path();
        }
        if self.is_actors_turn {
            self.schedule();
        }
        self.clear_fallen();
        std::mem::take(&mut self.out)
    }

    fn absorb(&mut self, input: Input) {
        let (pool, out, tracks) =
            (&mut self.pool, &mut self.out, self.settings.tracks_dependencies);
        match (input, &mut self.verifier) {
            (Input::Resume, _) => self.is_actors_turn = true,
            (Input::Steer, _) => self.void_lookahead(),
            (Input::Touched, _) => pool.step(None, tracks, out),
            (Input::End, _) => {
                pool.reject_where(|_, _| true, &Miss::passing("unused", "the run ended"), out);
                self.void_lookahead();
                (self.verifier, self.is_actors_turn) = (None, false);
            }
            (Input::Answered(request, reply), _) => self.answered(request, reply),
            (Input::Streamed(request, calls), _) => {
                if let Some(node) = self.tree.asked_by(request) {
                    self.tree.stream(node, calls, &mut self.fallen);
                }
            }
            (Input::Hinted(request, drafts), _) => {
                if let Some(node) = self.tree.asked_by(request) {
                    self.graft(node, &drafts);
                }
            }
            (Input::Throttled(pause), _) => {
                self.throttled_until = self.throttled_until.max(self.now + pause);
                out.push(Command::WakeAt(self.throttled_until));
            }
            (Input::Drafted(ticket, drafts), _) => self.drafted(ticket, &drafts),
            (Input::Guessed(ticket, guess), _) => self.guessed(ticket, guess),
            (Input::DrafterReported(report), _) => self.log(match report {
                DrafterReport::Asked => Event::DrafterRequest,
                DrafterReport::Failed(cause) => Event::DrafterFailure { cause },
            }),
            (Input::Speculated(id, Ok(finished)), _) => pool.finish(id, finished, out),
            (Input::Speculated(id, Err(miss)), _) => pool.miss(id, miss, out),
            (Input::Checked(id, outcome), _) => self.checked(id, outcome),
            (Input::Validated(outcome), Some(verifier)) => verifier.validated(outcome, pool, out),
            (Input::Committed(outcome), Some(verifier)) => {
                if let Some(id) = verifier.committed(outcome, pool, self.now, out) {
                    pool.step(Some(id), tracks, out);
                }
            }
            (Input::Ran(result), Some(verifier)) => {
                verifier.ran(result, pool, self.now, out);
                pool.step(None, tracks, out);
            }
            (Input::Wake | Input::Validated(_) | Input::Committed(_) | Input::Ran(_), _) => {}
        }
    }

    /// Confirms the root's answer once there is one, serves its calls, and commits the turn.
    fn follow_committed_path(&mut self) {
        let root = self.tree.root;
        if !matches!(self.tree[root].request, Request::Answered(_)) {
            return self.assume_macro_step();
        }
        let Request::Answered(answer) = &self.tree[root].request else { return };
        let verifier = self.verifier.get_or_insert_with(|| {
            let (turn, calls) = (self.turns, &answer.reply.calls);
            let event =
                Event::Confirm { turn, request: answer.id, calls: calls.len(), rank: answer.rank };
            self.out.push(Command::Log(event));
            self.budget.confirm(answer);
            if self.macro_steps.front().is_some_and(|next| std::slice::from_ref(next) == calls) {
                self.macro_steps.pop_front();
            } else if self.macro_request.take().is_none() {
                self.macro_steps = macro_after_root(&self.tree, &self.pool, &self.settings);
            }
            Verifier::new(turn, calls.clone(), answer.is_early, self.now)
        });
        verifier.proceed(&mut self.pool, &self.settings, self.now, &mut self.out);
        let Some(Verifier { served: actions, .. }) =
            self.verifier.take_if(|verifier| verifier.is_done())
        else {
            return;
        };
        let Reply { text, reasoning, .. } = answer.reply.clone();
        let turn = Arc::new(Turn { text, reasoning, actions, ..Turn::default() });
        if let Some(&next) = self.tree[root].children.first() {
            // Here a lookahead is proved right: it stays only if it was built on these very results.
            let results: Vec<_> =
                turn.actions.iter().filter_map(|action| action.result.as_ref()).collect();
            self.tree.assume(next, &results, 1.0, &mut self.fallen);
        }
        self.tree.advance();
        self.turns += 1;
        self.is_actors_turn = false;
        self.clear_fallen();
        self.out.push(Command::TurnDone(turn));
    }

    fn assume_macro_step(&mut self) {
        let Some(call) = self.macro_steps.pop_front_if(|_| self.macro_request.is_none()) else {
            return;
        };
        let (root, request) = (self.tree.root, self.next_number());
        let stand_in = Request::InFlight { id: request, is_early: true };
        if let Request::InFlight { id, .. } =
            std::mem::replace(&mut self.tree[root].request, stand_in)
        {
            self.fallen.requests.push(id);
        }
        self.out.push(Command::Assume { request, calls: vec![call.clone()] });
        self.macro_request = Some((request, call));
    }

    fn answered(&mut self, request: RequestId, reply: Result<Reply, String>) {
        let Some(node) = self.tree.asked_by(request) else { return };
        match (&self.macro_request, &reply) {
            (Some((id, call)), Ok(reply)) if *id == request => {
                let diverged = reply.calls != std::slice::from_ref(call);
                self.log(Event::MacroStep {
                    turn: self.turns,
                    calls: vec![call.clone()],
                    diverged,
                });
                if diverged {
                    self.macro_steps.clear();
                }
            }
            _ => self.log(Event::Answer { request }),
        }
        match reply {
            Ok(reply) => {
                self.tree.answer(node, reply, self.settings.lookahead_rule(), &mut self.fallen)
            }
            Err(cause)
                if matches!(self.tree[node].request, Request::InFlight { is_early: false, .. }) =>
            {
                self.tree[node].request = Request::Failed;
                self.is_actors_turn = false;
                self.out.push(Command::Fail(cause));
            }
            Err(_) => {
                self.tree[node].request = Request::Failed;
                self.tree.stream(node, Vec::new(), &mut self.fallen);
            }
        }
    }

    fn drafted(&mut self, ticket: Ticket, drafts: &[Draft]) {
        // A pinned chain runs even if the actor has moved on meanwhile.
        self.pinned.extend(drafts.iter().filter(|draft| draft.is_pinned).map(PinnedChain::new));
        if let Some(node) = self.tree.find(|node| node.draft == Question::Pending(ticket)) {
            self.tree[node].draft = Question::Settled;
            self.graft(node, drafts);
        }
    }

    fn graft(&mut self, node: NodeId, drafts: &[Draft]) {
        let (rule, so_far) =
            (self.settings.lookahead_rule(), self.budget.share_without_reasoning());
        for draft in drafts {
            self.tree.graft(node, draft, |turn| {
                rule.chance_of_allowing(turn.silence, turn.no_reasoning.unwrap_or(so_far))
            });
        }
    }

    fn guessed(&mut self, ticket: Ticket, guess: Option<Guess>) {
        let Some(id) = self.tree.find(|node| node.guess == Question::Pending(ticket)) else {
            return;
        };
        let node = &mut self.tree[id];
        node.guess = Question::Settled;
        if let Some(guess) =
            guess.filter(|guess| node.assumed.is_none() && guess.results.len() == node.calls.len())
        {
            self.tree.assume(
                id,
                &Vec::from_iter(&guess.results),
                guess.chance.clamp(0.0, 0.999),
                &mut self.fallen,
            );
        }
    }

    fn checked(&mut self, id: SpeculationId, outcome: Result<(), Miss>) {
        self.checking = None;
        match (outcome, self.pool.get_mut(id)) {
            (Ok(()), Some(speculation)) => speculation.is_fresh = true,
            // While a turn is served, the verifier's word is the later one.
            (Err(miss), _) if self.verifier.is_none() => self.pool.miss(id, miss, &mut self.out),
            _ => {}
        }
    }

    /// Whether the next turn will be a macro's, so that asking about it would be wasted.
    pub(crate) fn is_in_macro(&self) -> bool {
        !self.macro_steps.is_empty() || self.macro_request.is_some()
    }

    fn void_lookahead(&mut self) {
        self.tree.clear(self.tree.root, &mut self.fallen);
        self.macro_steps.clear();
        self.macro_request = None;
    }

    pub(crate) fn clear_fallen(&mut self) {
        for request in std::mem::take(&mut self.fallen.requests) {
            self.out.extend([Command::Log(Event::Cancel { request }), Command::Cancel(request)]);
        }
        // In replay an answer to a void prompt may be the recorded turn, so nothing may be kept of it.
        let answers = std::mem::take(&mut self.fallen.answers);
        let awaited = self.verifier.as_ref().and_then(Verifier::current);
        let is_void = |id, it: &Speculation| {
            Some(id) != awaited && it.follows_answer.is_some_and(|node| answers.contains(&node))
        };
        let miss = Miss::passing("lookahead_void", "its history did not come true");
        self.pool.reject_where(is_void, &miss, &mut self.out);
    }

    pub(crate) fn next_number(&mut self) -> u64 {
        self.serial_number += 1;
        self.serial_number
    }

    pub(crate) fn log(&mut self, event: Event) {
        self.out.push(Command::Log(event));
    }
}

/// If the actor has just confirmed a draft: the executed steps queued behind it that a macro covers.
fn macro_after_root(tree: &Tree, pool: &Pool, settings: &Settings) -> VecDeque<Call> {
    let Some(macros) = settings.macros.as_ref().filter(|_| settings.fidelity == Fidelity::Macro)
    else {
        return VecDeque::new();
    };
    let likeliest =
        std::iter::successors(Some(tree.root), |&id| tree[id].children.first().copied());
    let executed =
        likeliest.skip(1).map_while(|id| match (&tree[id].calls[..], &tree[id].speculations[..]) {
            ([call], &[speculation]) => pool.get(speculation)?.finished.as_ref().map(|_| call),
            _ => None,
        });
    let executed: Vec<&Call> = executed.collect();
    let Some((confirmed, queue)) = executed.split_first() else { return VecDeque::new() };
    queue.iter().take(macros.steps_after(confirmed, queue)).copied().cloned().collect()
}
