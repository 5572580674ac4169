//! Builds the tables of each replay's tokens and money.

use runahead_runlog::{Cost, Table, TokenCounts};

use crate::Replayed;
use crate::figures::with_commas;

/// Returns a table of tokens and one of money. A replay is left out where its figures are unknown.
pub fn cost_tables(replays: &[Replayed]) -> [Table; 2] {
    let mut tokens = Table::new(&["replay", "requests", "input", "of which cached", "output"]);
    let mut money = Table::new(&[
        "replay",
        "currency",
        "serial",
        "speculative",
        "against serial",
        "of which the drafter",
        "if cancelled requests are free",
        "if they are charged in full",
    ]);
    for Replayed { name, summary, .. } in replays {
        let usage = summary.counts.usage;
        for (kind, counts) in [("serial", usage.serial)].into_iter().chain(usage.speculative()) {
            if let TokenCounts { input: input @ 1.., cached, output } = counts {
                let labels = [name.clone(), kind.replace('_', ", ")];
                let cells = labels.into_iter().chain([input, cached, output].map(with_commas));
                tokens.rows.push(cells.collect());
            }
        }
        if let (Some(cost), Some(prices)) = (summary.cost, &summary.setup.prices) {
            let Cost { serial, speculative, speculative_low, speculative_high, drafter, .. } = cost;
            let amount = |amount: f64| format!("{amount:.4}");
            money.rows.push(vec![
                name.clone(),
                prices.currency().into(),
                amount(serial),
                amount(speculative),
                cost.ratio().map_or("none".into(), |ratio| format!("{ratio:.2}×")),
                amount(drafter),
                amount(speculative_low),
                amount(speculative_high),
            ]);
        }
    }
    [tokens, money]
}
