//! The recommendation.

use serde::Serialize;

use crate::{Forecast, Savings};

/// Speculation costs only spare CPU time. Lookahead costs requests, so it must gain more.
const WORTH_SPECULATING: f64 = 1.05;
const WORTH_LOOKING_AHEAD: f64 = 1.10;

/// With fewer tasks, the drafter has had too little to learn from to be judged.
const ENOUGH_TASKS: usize = 8;

#[derive(Debug, Serialize)]
pub struct Advice {
    pub verdict: &'static str,
    pub text: String,
}

pub(crate) fn advise(ceiling: &Savings, estimate: &Forecast) -> Advice {
    let Savings { speculation, lookahead, lookahead_without_prose, both } = estimate.savings;
    let both = both.unwrap_or(lookahead);
    let speculation =
        speculation.filter(|&it| it >= WORTH_SPECULATING && ceiling.speculation.is_some());
    let cost = format!("at about {:.1} requests a turn", estimate.requests_per_turn);
    let has_room =
        ceiling.speculation >= Some(WORTH_SPECULATING) || ceiling.lookahead >= WORTH_LOOKING_AHEAD;
    let (verdict, mut text) = match (speculation, lookahead >= WORTH_LOOKING_AHEAD) {
        (Some(_), true) => {
            ("both", format!("Use speculation and lookahead: about {both:.2}×, {cost}."))
        }
        (None, true) => ("lookahead", format!("Use lookahead: about {lookahead:.2}×, {cost}.")),
        (Some(gain), false) => {
            ("speculation", format!("Use speculation: about {gain:.2}×, with no extra request."))
        }
        _ if has_room && estimate.tasks < ENOUGH_TASKS => (
            "more_logs",
            format!(
                "Bring logs of {ENOUGH_TASKS} tasks or more: there is room for up to {:.2}×, but too little to learn from.",
                ceiling.both.unwrap_or(ceiling.lookahead)
            ),
        ),
        _ if ceiling.speculation.is_none() => (
            "measure",
            "Measure first: lookahead would gain little, and the logs do not show the tools' time."
                .into(),
        ),
        _ => (
            "do_not_bother",
            format!("Do not bother: the default drafter would give about {both:.2}×."),
        ),
    };
    if lookahead < WORTH_LOOKING_AHEAD && lookahead_without_prose >= WORTH_LOOKING_AHEAD {
        text += &format!(
            " If the model's prose can stay out of its context (--history calls-only), lookahead gives about {lookahead_without_prose:.2}×."
        );
    }
    Advice { verdict, text }
}
