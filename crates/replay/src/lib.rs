//! Replays recorded runs, each serially and with speculation, audits the difference, and writes the
//! run folder.

mod actor;
mod arms;
mod corpus;
mod folder;
mod folds;
mod latency;
mod lesson;
mod load;
mod measures;
mod names;
mod recount;
mod replay;
mod reruns;
mod shards;

pub use actor::{Decoys, RecordedActor};
pub use corpus::{Corpus, Recording};
pub use folder::{FolderError, RunFolder, create_empty};
pub use folds::Split;
pub use lesson::MacroSource;
pub use names::Names;
pub use recount::{Recount, recount};
pub use replay::{Progress, Replay, Timing};
pub use shards::merge;
