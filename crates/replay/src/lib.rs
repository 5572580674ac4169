//! Replays recorded runs, each serially and with speculation, and audits the difference.
//!
//! A [`Replay`] reads a [`Corpus`], splits it into `folds`, and does the `training` for each. Every
//! run then goes through two `arms`, in which a [`RecordedActor`] stands for the model.

mod accuracy;
mod actor;
mod arm;
mod arms;
mod corpus;
pub mod examples;
mod export;
mod folds;
mod jobs;
mod latency;
mod load;
mod measures;
mod options;
mod provider;
mod replay;
mod reruns;
mod reward;
mod streaming;
mod training;
mod writers;

pub use actor::{Decoys, RecordedActor};
pub use corpus::{Corpus, Recording};
pub use export::{Export, Exported};
pub use jobs::run_jobs;
pub use options::{Env, Options};
pub use replay::{Progress, Replay};
