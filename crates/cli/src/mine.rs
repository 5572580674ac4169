//! `runahead mine`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use runahead_macros::Library;
use runahead_replay::Corpus;
use runahead_runtime::Interrupt;
use runahead_runtime::files::{self, Readers};

use crate::exit::Status;
use crate::table;
use crate::text::{say, warn};

/// How many of the best macros are shown.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Log files or folders of them; runs that are known to have failed are left out
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The library to write; only an earlier library is replaced
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub(crate) fn run(Arguments { paths, out }: &Arguments) -> Result<Status> {
    let replaces = out.metadata().is_ok_and(|it| it.len() > 0);
    let is_library = || files::read(out, Library::from_json).is_ok();
    ensure!(
        !replaces || is_library(),
        "{}: it exists and is no macro library; name another file",
        out.display()
    );
    let corpus = Corpus::read(paths, true, &warn, &Interrupt::default())?;
    let library = Library::mine(&corpus.runs().collect::<Result<Vec<_>, _>>()?);
    files::write(out, &library.to_json(), Readers::Owner)?;
    let rows = library.rows().take(SHOWN).map(|(tools, support, tasks, reliability)| {
        [support.to_string(), tasks.to_string(), format!("{reliability:.3}"), tools.join(" → ")]
    });
    say(table::plain(
        [["support", "tasks", "reliability", "macro"].map(String::from)].into_iter().chain(rows),
    ));
    let verb = if replaces { "Replaced" } else { "Wrote" };
    say(format_args!(
        "{verb} {}: {} macros from {} tasks",
        out.display(),
        library.rows().len(),
        library.tasks().len()
    ));
    Ok(Status::flawed_if(!corpus.skipped.is_empty()))
}
