//! Replays recorded runs, each serially and with speculation, audits the difference, and writes the
//! run folder.

mod actor;
mod arms;
mod corpus;
mod folder;
mod folds;
mod latency;
mod lesson;
mod measures;
mod replay;

pub use actor::{Decoys, RecordedActor};
pub use corpus::{Corpus, Recording};
pub use folder::{FolderError, RunFolder, read_log, read_summary};
pub use folds::Split;
pub use lesson::MacroSource;
pub use replay::{Progress, Replay, Timing};
