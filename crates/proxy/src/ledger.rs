//! One conversation's turns, events and costs.

use std::sync::Arc;
use std::time::Duration;

use runahead_analysis::{Ending, Identity, Measures, Note, Record, SerialTurn};
use runahead_engine::{Event, Settings, Timed};
use runahead_trajectory::{Call, Speaker, Trajectory, Turn};

use crate::books::{Books, Totals};
use crate::exchange::Outcome;
use crate::request::Request;
use crate::teacher::weight;

const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// Local servers take keys such as `x`, which are no secret and stand in every text.
const SHORTEST_KEY: usize = 8;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) run: Trajectory,
    pub(crate) totals: Totals,
    /// Of the turns.
    pub(crate) weight: usize,
    /// Absent where nothing is stored.
    events: Option<Vec<Timed>>,
    /// When the client was last answered.
    answered: Option<Duration>,
    keys: Vec<String>,
}

impl Ledger {
    /// `turns` are those of the first request.
    pub(crate) fn new(request: &Request, turns: Vec<Turn>, is_stored: bool) -> Self {
        let values = KEY_HEADERS.iter().flat_map(|&name| request.headers.get_all(name));
        let keys = values.filter_map(|it| it.to_str().ok()?.split(' ').next_back());
        let keys = Vec::from_iter(keys.filter(|it| it.len() >= SHORTEST_KEY).map(String::from));
        let task = turns.iter().find(|it| it.speaker == Speaker::User).map_or("", |it| &it.text);
        let task = hidden(&keys, task).chars().take(200).collect();
        Self {
            weight: turns.iter().map(weight).sum(),
            run: Trajectory { task, model: request.model.clone(), turns, ..Trajectory::default() },
            events: is_stored.then(Vec::new),
            keys,
            ..Self::default()
        }
    }

    pub(crate) fn log(&mut self, event: Event, now: Duration) {
        if let Some(events) = &mut self.events {
            events.push(Timed { at: now.as_secs_f64(), event });
        }
    }

    pub(crate) fn add(&mut self, turn: Turn) {
        self.weight += weight(&turn);
        self.run.turns.push(turn);
    }

    /// `saved` is absent for an answer that was not asked for early.
    pub(crate) fn note_answer(
        &mut self,
        outcome: &Outcome,
        saved: Option<Duration>,
        now: Duration,
    ) {
        let Totals { served_early, seconds_saved, tokens, .. } = &mut self.totals;
        tokens.turns += outcome.tokens;
        if let Some(saved) = saved {
            *served_early += 1;
            *seconds_saved += saved.as_secs_f64();
            tokens.lookahead_used += outcome.tokens;
            tokens.lookahead_wasted = tokens.lookahead_wasted.saturating_sub(outcome.tokens);
        }
        self.answered = Some(now);
    }

    pub(crate) fn since_answer(&self, now: Duration) -> Option<Duration> {
        self.answered.map(|it| now.saturating_sub(it))
    }

    /// A conversation that was never answered is not stored.
    pub(crate) fn store(self, books: &mut Books, settings: &Settings) {
        let Self {
            mut run, totals, events: Some(mut events), answered: Some(answered), keys, ..
        } = self
        else {
            return;
        };
        hide_keys(&keys, &mut run, &mut events);
        let turns = Vec::from_iter(run.turns.iter().map(SerialTurn::from));
        let measures = Measures {
            serial_seconds: answered.as_secs_f64() + totals.seconds_saved,
            speculative_seconds: answered.as_secs_f64(),
            tool_seconds: turns.iter().flat_map(|it| &it.tool_seconds).sum(),
            serial_tokens: totals.tokens.turns,
            speculative_tokens: totals.tokens.total(),
            ..Measures::of_lookahead(&run.turns, settings)
        };
        let ending = Ending {
            status: "closed".into(),
            status_detail: "a proxy cannot tell how a task ended".into(),
            tokens: totals.tokens,
        };
        let identity = Box::new(Identity {
            source: "proxy".into(),
            task: run.task.clone(),
            model: run.model.clone(),
            ending: Some(ending),
            ..Identity::default()
        });
        let notes = [Note::Serial { turns }, Note::End { identity, measures }].map(Record::Note);
        books.store(&run, events.into_iter().map(Record::Engine).chain(notes));
    }
}

fn hidden(keys: &[String], text: &str) -> String {
    keys.iter().fold(text.into(), |text, key| text.replace(key, "[hidden]"))
}

/// An agent that prints its environment puts its key into the conversation.
fn hide_keys(keys: &[String], run: &mut Trajectory, events: &mut [Timed]) {
    let hide_in = |call: &mut Call| {
        let text = hidden(keys, call.arguments_text());
        *call = Call::new(
            call.name(),
            serde_json::from_str(&text).unwrap_or_else(|_| text.as_str().into()),
        );
    };
    for turn in &mut run.turns {
        turn.text = hidden(keys, &turn.text);
        for action in &mut turn.actions {
            hide_in(&mut action.call);
            action
                .result
                .iter_mut()
                .for_each(|it| it.content = Arc::from(hidden(keys, &it.content)));
        }
    }
    for timed in events {
        if let Event::Serve { call, .. } = &mut timed.event {
            hide_in(call);
        }
    }
}
