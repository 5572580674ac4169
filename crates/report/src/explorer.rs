//! The stories as the page's script reads them. Rows are arrays and each text stands once, which
//! keeps thousands of runs quick to open. page/data.js names the columns.

use std::collections::HashMap;

use runahead_runlog::{Decision, Lane, Span, Story, call_text};
use serde_json::{Value, json};

/// The audit log has the whole of a longer text.
const LONGEST_TEXT: usize = 2000;

#[derive(Default)]
pub struct Explorer {
    texts: HashMap<String, usize>,
    /// Each is JSON already.
    runs: Vec<String>,
}

impl Explorer {
    pub fn add(&mut self, replay: &str, story: &Story) {
        let Story { id, identity, measures, decisions, lanes } = story;
        let run = json!([
            self.text(replay),
            id,
            self.text(&identity.task),
            rounded(measures.serial_seconds),
            rounded(measures.speculative_seconds),
            Vec::from_iter(decisions.iter().map(|it| self.decision(it))),
            Vec::from_iter(lanes.iter().map(|it| self.lane(it))),
        ]);
        self.runs.push(run.to_string());
    }

    /// No `<` is left in it, so no text can end the element that holds it.
    pub(crate) fn to_json(&self) -> String {
        let mut texts = vec![""; self.texts.len()];
        self.texts.iter().for_each(|(text, &index)| texts[index] = text);
        format!("[{},[{}]]", json!(texts), self.runs.join(",")).replace('<', r"\u003c")
    }

    fn decision(&mut self, decision: &Decision) -> Value {
        let Decision { at, ruling, step, speculation, forked_on, read_from, .. } = decision;
        json!([
            rounded(*at),
            self.text((*ruling).into()),
            self.text(decision.reason.as_deref().unwrap_or_default()),
            self.text(decision.verdict.unwrap_or_default()),
            self.text(&call_text(&decision.call)),
            self.text(&decision.evidence),
            step,
            speculation,
            forked_on,
            read_from,
        ])
    }

    fn lane(&mut self, Lane { name, spans }: &Lane) -> Value {
        let name = self.text(name);
        let span = |&Span { activity, start, end, turn, decision }: &Span| {
            json!([self.text(activity.into()), rounded(start), rounded(end), turn, decision])
        };
        json!([name, Vec::from_iter(spans.iter().map(span))])
    }

    fn text(&mut self, text: &str) -> usize {
        let kept = &text[..text.floor_char_boundary(LONGEST_TEXT)];
        let next = self.texts.len();
        let ellipsis = if kept.len() < text.len() { "…" } else { "" };
        *self.texts.entry([kept, ellipsis].concat()).or_insert(next)
    }
}

fn rounded(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}
