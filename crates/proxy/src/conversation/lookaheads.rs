//! The early requests that the engine has asked for, and what becomes of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use runahead_engine::{Event, RequestId};
use runahead_trajectory::Turn;

use crate::echo::Echo;
use crate::exchange::{Exchange, Outcome, estimated_tokens};
use crate::ledger::Ledger;
use crate::lock;
use crate::request::Request;
use crate::server::Shared;
use crate::switchboard::{Early, Line, Mail};
use crate::tenant::Tenant;

/// What an early request takes of the room at least, for its connection and its answer.
const LEAST_BYTES: usize = 64 << 10;

pub(super) struct Lookaheads {
    shared: Arc<Shared>,
    line: Arc<Line>,
    all: BTreeMap<RequestId, Lookahead>,
    /// The number of the client's latest request.
    current: usize,
}

struct Lookahead {
    /// The number of the request that it guesses.
    due: usize,
    ahead: Vec<Arc<Turn>>,
    /// Logged only once something is sent.
    ask: Event,
    state: State,
    since: Instant,
    is_cancelled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Not yet worded.
    Held,
    /// On the shelf but not sent, since guessing does not pay.
    Withheld,
    Sent {
        estimate: u64,
    },
}

impl Lookaheads {
    pub(super) fn new(shared: Arc<Shared>, line: Arc<Line>) -> Self {
        Self { shared, line, all: BTreeMap::new(), current: 0 }
    }

    pub(super) fn hold(&mut self, id: RequestId, ahead: Vec<Arc<Turn>>, ask: Event) {
        let (due, state, since) = (self.current + ahead.len(), State::Held, Instant::now());
        self.all.insert(id, Lookahead { due, ahead, ask, state, since, is_cancelled: false });
    }

    /// Returns those that cannot be worded, or for which there is no room.
    pub(super) fn send_held(
        &mut self,
        base: &Request,
        echo: &Echo,
        tenant: &Mutex<Tenant>,
        ledger: &mut Ledger,
        now: Duration,
    ) -> Vec<RequestId> {
        let mut failed = Vec::new();
        for (&id, it) in
            self.all.iter_mut().filter(|it| !it.1.is_cancelled && it.1.due > self.current)
        {
            let pays = lock(tenant).guessing_pays();
            match it.state {
                State::Held => lock(tenant).note_lookahead(),
                State::Withheld if pays && self.line.withdraw(id) => {}
                _ => continue,
            }
            let ahead = &it.ahead[it.ahead.len() - (it.due - self.current)..];
            let request = echo.continued(base, &Vec::from_iter(ahead.iter().map(|it| &**it)));
            let room = request.as_ref().and_then(|it| {
                let bytes = u32::try_from(it.body.len().max(LEAST_BYTES)).ok()?;
                self.shared.room.clone().try_acquire_many_owned(bytes).ok()
            });
            let Some((request, _room)) = request.zip(room) else {
                it.is_cancelled = true;
                failed.push(id);
                continue;
            };
            let (estimate, since) = (estimated_tokens(&request), Instant::now());
            (it.state, it.since) = (State::Withheld, since);
            if pays {
                it.state = State::Sent { estimate };
                ledger.totals.sent_early += 1;
                ledger.totals.tokens.lookahead_wasted += estimate;
                ledger.log(it.ask.clone(), now);
            }
            self.line.shelve(|| {
                let exchange = pays.then(|| start(&self.shared, &self.line, id, &request));
                Early { id, request, since, exchange, _room }
            });
        }
        failed
    }

    /// Whether the upstream has never heard of it.
    pub(super) fn is_unsent(&self, id: RequestId) -> bool {
        self.all.get(&id).is_some_and(|it| !matches!(it.state, State::Sent { .. }))
    }

    pub(super) fn since(&self, id: RequestId) -> Option<Instant> {
        self.all.get(&id).map(|it| it.since)
    }

    /// Its cost is known now.
    pub(super) fn ended(&self, id: RequestId, outcome: &Outcome, ledger: &mut Ledger) {
        if let Some(State::Sent { estimate }) = self.all.get(&id).map(|it| it.state) {
            let wasted = &mut ledger.totals.tokens.lookahead_wasted;
            *wasted = (*wasted + outcome.tokens).saturating_sub(estimate);
        }
    }

    /// The entry stays, since a client may have taken its exchange a moment ago.
    pub(super) fn cancel(&mut self, id: RequestId) {
        self.line.withdraw(id);
        self.all.entry(id).and_modify(|it| it.is_cancelled = true);
    }

    /// The client has sent its next request.
    pub(super) fn advance(&mut self) {
        self.current += 1;
        for (id, _) in self.all.extract_if(.., |_, it| it.due < self.current) {
            self.line.withdraw(id);
        }
    }

    /// Whether a guess of the latest request had been worded, and has not been given up.
    pub(super) fn has_worded_current(&self) -> bool {
        self.all
            .values()
            .any(|it| it.due == self.current && !it.is_cancelled && it.state != State::Held)
    }

    /// The engine may be waiting for a guess of the latest request that was never sent. The client's
    /// own request then takes its place.
    pub(super) fn take_unsent(&mut self) -> Option<(RequestId, Event)> {
        let is_it = |&id: &RequestId| {
            self.all[&id].due == self.current && !self.all[&id].is_cancelled && self.is_unsent(id)
        };
        let id = self.all.keys().copied().rfind(is_it)?;
        self.all.remove(&id).map(|it| (id, it.ask))
    }
}

impl Drop for Lookaheads {
    fn drop(&mut self) {
        self.all.keys().for_each(|&id| _ = self.line.withdraw(id));
    }
}

fn start(shared: &Shared, line: &Arc<Line>, id: RequestId, request: &Request) -> Exchange {
    let (line, _inside) = (Arc::downgrade(line), shared.serving.enter());
    Exchange::start(shared.upstream.early_request(request), request, move |outcome| {
        if let Some(line) = line.upgrade() {
            line.send(Mail::Ended(id, outcome));
        }
    })
}
