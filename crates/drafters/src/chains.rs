//! Proposes the rest of a macro as a chain, beside whatever another drafter guesses.

use std::sync::Arc;

use runahead_engine::{Draft, DraftTurn, Drafter, DrafterReport, Guess};
use runahead_macros::Library;
use runahead_trajectory::{Call, Turn};

pub(crate) struct Chains {
    library: Arc<Library>,
    beside: Option<Box<dyn Drafter>>,
    last: Option<Arc<Turn>>,
}

impl Chains {
    pub(crate) fn new(library: Arc<Library>, beside: Option<Box<dyn Drafter>>) -> Self {
        Self { library, beside, last: None }
    }
}

impl Drafter for Chains {
    fn commit(&mut self, turn: &Arc<Turn>) {
        self.last = Some(turn.clone());
        self.beside.iter_mut().for_each(|drafter| drafter.commit(turn));
    }

    fn draft(&mut self, ahead: &[Arc<Turn>]) -> Vec<Draft> {
        let mut drafts =
            self.beside.as_mut().map(|drafter| drafter.draft(ahead)).unwrap_or_default();
        let Some(last) = ahead.last().or(self.last.as_ref()) else { return drafts };
        let silence = if last.text.is_empty() { 1.0 } else { 0.0 };
        // The other drafter has seen the results, so where it has a view, that view bounds the macro's.
        let weight = 1.0
            - drafts
                .iter()
                .filter_map(|draft| draft.turns.first())
                .map(|turn| turn.chance)
                .sum::<f64>()
                .min(1.0);
        for (calls, chance) in
            last.calls().last().into_iter().flat_map(|call| self.library.continuations(call))
        {
            let turns = calls.iter().enumerate().map(|(number, call)| {
                let each = chance.powf(1.0 / calls.len() as f64);
                let mut turn = DraftTurn::new(
                    vec![call.clone()],
                    if number == 0 { each * weight } else { each * weight.sqrt() },
                );
                turn.silence = silence;
                turn
            });
            drafts.push(Draft::new(turns.collect()));
        }
        drafts
    }

    fn guess(&mut self, ahead: &[Arc<Turn>], calls: &[Call]) -> Option<Guess> {
        self.beside.as_mut()?.guess(ahead, calls)
    }

    fn take_reports(&mut self) -> Vec<DrafterReport> {
        self.beside.as_mut().map(|drafter| drafter.take_reports()).unwrap_or_default()
    }
}
