//! The audit's verdicts on scripted runs: what it excuses, and above all what it does not.

mod files;
mod outputs;
mod script;
mod stages;
