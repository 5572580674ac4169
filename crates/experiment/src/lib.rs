//! Runs an experiment's file as a list of replays, and writes their figures as CSV and SVG.

mod options;
mod origin;
mod plan;
mod results;
mod run;
mod runner;
mod slurm;
mod verification;

pub use options::Options;
pub use origin::Origin;
use plan::{Case, Plan};
pub use run::run;
