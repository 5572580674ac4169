//! Holds what the user asks to be assumed where the logs do not say.

use runahead_engine::{LookaheadRule, Settings};
use serde::Serialize;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Assumptions {
    /// A turn is taken to last this long if the log gives no time for it.
    pub model_seconds: f64,
    /// A call is taken to last this long if the log gives no time for it.
    pub tool_seconds: Option<f64>,
    pub actor_slots: usize,
    /// The agent keeps its model's reasoning out of the context.
    pub drop_reasoning: bool,
}

impl Assumptions {
    /// Returns the rules for the fidelity `exact`, first with prose in the context and then
    /// without.
    pub(crate) fn lookahead_rules(self) -> [LookaheadRule; 2] {
        [true, false].map(|keeps_prose| {
            let mut settings = Settings::default();
            (settings.keeps_prose, settings.keeps_reasoning) = (keeps_prose, !self.drop_reasoning);
            settings.lookahead_rule()
        })
    }
}
