//! Runs an experiment's file as a list of replays, and writes their figures as CSV, LaTeX and SVG.

mod chart;
mod options;
mod origin;
mod plan;
mod repeats;
mod results;
mod run;
mod runner;
mod short_table;
mod slurm;
mod table;
mod verification;

pub use options::Options;
pub use origin::Origin;
use plan::{Case, Plan};
pub use run::run;
