//! `runahead merge`

use std::path::PathBuf;

use anyhow::Result;
use runahead_analysis::Shard;
use runahead_replay::{RunFolder, merge};

use crate::{Status, replay};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folders of all shards of one replay
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// The run folder to write; it must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(crate) fn run(Arguments { dirs, out }: &Arguments) -> Result<Status> {
    let summary = merge(dirs, Shard::default(), |setup| RunFolder::create(out, setup))?;
    Ok(replay::conclude(&summary, out))
}
