//! Reads a price file, and turns tokens into money.

use std::collections::BTreeMap;
use std::path::Path;

use derive_more::AddAssign;
use runahead_runtime::{Failure, files};
use serde::{Deserialize, Serialize};

use crate::{TokenCounts, Usage};

const TOKENS_PER_PRICE: f64 = 1e6;

/// No currency has a higher price than this, and sums of such prices stay finite.
const HIGHEST_PRICE: f64 = 1e12;

/// The contents of a price file. An unknown key is an error, so that a typing mistake cannot leave
/// a price out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    format: u32,
    currency: String,
    /// This is the price of an actor whose model is not among `models`.
    actor: Option<Price>,
    #[serde(default)]
    models: BTreeMap<String, Price>,
    drafter: Option<Price>,
}

/// The prices of a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: f64,
    cached: f64,
    output: f64,
    /// The provider finishes a request that is cancelled, and bills all of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    bills_cancelled: bool,
}

/// What both arms cost, in the currency of the price file. At a price with `bills_cancelled`, a
/// cancelled request counts as an answered one in every field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, AddAssign)]
#[non_exhaustive]
pub struct Cost {
    /// The serial arm cost this much.
    pub serial: f64,
    /// The speculative arm cost this much, if a cancelled request pays for its prompt alone.
    pub speculative: f64,
    /// It cost this much if a cancelled request is free.
    pub speculative_low: f64,
    /// It cost this much if a cancelled request pays for its whole answer too.
    pub speculative_high: f64,
    /// This part of `speculative` was spent on a model that drafts.
    pub drafter: f64,
}

impl Cost {
    /// Returns the speculative arm's cost as a multiple of the serial arm's, unless that was free.
    pub fn ratio(&self) -> Option<f64> {
        (self.serial > 0.0).then(|| self.speculative / self.serial)
    }
}

impl Prices {
    /// Reads and checks a price file. The error names it.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        files::read(path, Self::parse)
    }

    /// Returns the name of the unit that the prices are in.
    pub fn currency(&self) -> &str {
        &self.currency
    }

    fn parse(text: &str) -> Result<Self, Failure> {
        let table: toml::Table = text.parse().map_err(Failure::new)?;
        if table.get("format") != Some(&1.into()) {
            return Err(Failure::new("this runahead reads only price files with `format = 1`"));
        }
        // Reading the text again keeps the line and column in an error.
        let prices: Self = toml::from_str(text).map_err(Failure::new)?;
        if prices.currency.trim().is_empty() {
            return Err(Failure::new("`currency` is empty; name one, such as \"USD\""));
        } else if prices.actor.is_none() && prices.models.is_empty() {
            return Err(Failure::new("it needs a table [actor] or [models.\"NAME\"]"));
        }
        prices.actor.iter().try_for_each(|price| price.check("actor"))?;
        prices.drafter.iter().try_for_each(|price| price.check("drafter"))?;
        for (name, price) in &prices.models {
            price.check(&format!("models.{name:?}"))?;
        }
        Ok(prices)
    }

    /// Returns the cost of some runs, or the reason why it is unknown. Each run comes with its model.
    pub(crate) fn cost(&self, runs: &[(Option<&str>, Usage)]) -> Result<Cost, String> {
        if runs.iter().all(|(_, usage)| usage.serial.input == 0) {
            return Err("the logs count no tokens".into());
        }
        let mut total = Cost::default();
        for &(model, usage) in runs {
            total += self.cost_of_run(model, usage)?;
        }
        Ok(total)
    }

    fn cost_of_run(&self, model: Option<&str>, usage: Usage) -> Result<Cost, String> {
        let actor = model.and_then(|name| self.models.get(name)).or(self.actor.as_ref());
        let actor = actor.ok_or_else(|| match model {
            Some(name) => format!("the price file has neither [models.{name:?}] nor [actor]"),
            None => "a run names no model, and the price file has no [actor]".into(),
        })?;
        let mut cost = actor.cost(usage.actor, usage.actor_cancelled);
        cost.serial = actor.of(usage.serial);
        if [usage.drafter, usage.drafter_cancelled] != [TokenCounts::default(); 2] {
            let price =
                self.drafter.ok_or("a model drafted, and the price file has no [drafter]")?;
            let drafting = price.cost(usage.drafter, usage.drafter_cancelled);
            cost += Cost { drafter: drafting.speculative, ..drafting };
        }
        Ok(cost)
    }
}

impl Price {
    fn check(&self, table: &str) -> Result<(), Failure> {
        let Self { input, cached, output, .. } = *self;
        for (key, price) in [("input", input), ("cached", cached), ("output", output)] {
            if !(0.0..=HIGHEST_PRICE).contains(&price) {
                let range = format!("it must be from 0 to {HIGHEST_PRICE:e}");
                return Err(Failure::new(format!("{table}.{key} is {price:?}, but {range}")));
            }
        }
        Ok(())
    }

    fn of(&self, TokenCounts { input, cached, output }: TokenCounts) -> f64 {
        let prompts = (input - cached) as f64 * self.input + cached as f64 * self.cached;
        (prompts + output as f64 * self.output) / TOKENS_PER_PRICE
    }

    fn cost(&self, mut answered: TokenCounts, mut cancelled: TokenCounts) -> Cost {
        if self.bills_cancelled {
            answered += std::mem::take(&mut cancelled);
        }
        let answered = self.of(answered);
        Cost {
            speculative: answered + self.of(TokenCounts { output: 0, ..cancelled }),
            speculative_low: answered,
            speculative_high: answered + self.of(cancelled),
            ..Cost::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_that_bills_a_cancelled_request_in_full_leaves_no_bounds() {
        let tokens = TokenCounts { input: 1_000_000, cached: 0, output: 1_000_000 };
        let usage =
            Usage { serial: tokens, actor: tokens, actor_cancelled: tokens, ..Usage::default() };
        let figures = |more: &str| {
            let file = "format = 1\ncurrency = 'X'\n[actor]\ninput = 1\ncached = 0\noutput = 10\n";
            let cost =
                Prices::parse(&format!("{file}{more}")).unwrap().cost(&[(None, usage)]).unwrap();
            [cost.speculative_low, cost.speculative, cost.speculative_high]
        };
        assert_eq!(figures(""), [11.0, 12.0, 22.0]);
        assert_eq!(figures("bills_cancelled = true"), [22.0; 3]);
    }
}
