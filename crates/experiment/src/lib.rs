//! An experiment's file as a list of replays, and their run folders as CSV and SVG.

mod origin;
mod plan;
mod results;
mod verification;

pub use origin::Origin;
pub use plan::{Case, Plan, PlanError};
pub use results::{Finished, Results};
