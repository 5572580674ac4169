//! Judges each step of a speculative run against serial runs. docs/audit.md gives the rules.

mod audit;
mod noise;

pub use audit::{Conditions, Excused, Judgement, Reruns, Step, TIMED_OUT, Verdict, audit};
pub use noise::Excuse;
