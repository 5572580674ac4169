//! Which of the actor's turns a lookahead can run ahead of.
//!
//! A draft foresees a turn's calls and nothing else. If the turn's prose or reasoning returns to the
//! prompt, a lookahead built on the draft asked about another prompt, and its answer is void. Live
//! runs, replays, the ceiling and `headroom` all take that rule from here.

use runahead_trajectory::{Speaker, Turn};

/// What, beside its calls, a turn must not have if a draft is to stand in for it.
/// [`Settings::lookahead_rule`](crate::Settings::lookahead_rule) gives the rule of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LookaheadRule {
    pub(crate) prose_matters: bool,
    pub(crate) reasoning_matters: bool,
}

/// How many of the actor's turns with calls no lookahead can run ahead of, by cause. A turn with
/// both causes counts under each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RuledOut {
    pub by_prose: u64,
    pub by_reasoning: u64,
}

impl LookaheadRule {
    /// Whether a draft of this turn's calls can stand in for the turn in a prompt.
    pub fn allows(self, turn: &Turn) -> bool {
        self.allows_reply(&turn.text, turn.reasoning.is_some())
    }

    /// Whether two turns with the same calls and results make the same prompt.
    pub fn reads_alike(self, one: &Turn, other: &Turn) -> bool {
        (!self.prose_matters || one.text == other.text)
            && (!self.reasoning_matters || one.reasoning == other.reasoning)
    }

    /// The chance that the rule allows a turn, from the chances that the turn has no prose and no
    /// reasoning. Models tend to write both on the same turns, so the lower chance decides.
    pub fn chance_of_allowing(self, no_prose: f64, no_reasoning: f64) -> f64 {
        let counted = |matters, chance: f64| if matters { chance.clamp(0.0, 1.0) } else { 1.0 };
        counted(self.prose_matters, no_prose).min(counted(self.reasoning_matters, no_reasoning))
    }

    pub fn ruled_out(self, turns: &[Turn]) -> RuledOut {
        let mut counts = RuledOut::default();
        for turn in
            turns.iter().filter(|turn| turn.speaker == Speaker::Actor && !turn.actions.is_empty())
        {
            counts.by_prose += u64::from(!self.allows_reply(&turn.text, false));
            counts.by_reasoning += u64::from(!self.allows_reply("", turn.reasoning.is_some()));
        }
        counts
    }

    pub(crate) fn allows_reply(self, prose: &str, has_reasoning: bool) -> bool {
        (prose.is_empty() || !self.prose_matters) && !(has_reasoning && self.reasoning_matters)
    }
}
