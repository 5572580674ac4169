//! Dividing a replay's runs among processes, and joining their folders again.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use runahead_analysis::{Line, Note, Record, Setup, Shard, Summary};

use crate::Recording;
use crate::folder::{FolderError, RunFolder, at};
use crate::recount::{differences, read_lines, recount};

/// Dealt out in the order of their ids, so that the order of the files does not matter.
pub(crate) fn ids_of(shard: Shard, recordings: &[Recording]) -> HashSet<&str> {
    let mut ids = Vec::from_iter(recordings.iter().map(|it| &it.id[..]));
    ids.sort_unstable();
    ids.into_iter().skip(shard.index).step_by(shard.count).collect()
}

/// Joins the finished folders that together make up the shard `whole`. `open` makes the folder for them.
pub fn merge(
    folders: &[PathBuf],
    whole: Shard,
    open: impl FnOnce(Setup) -> Result<RunFolder, FolderError>,
) -> Result<Summary, FolderError> {
    let mut parts: BTreeMap<usize, &Path> = BTreeMap::new();
    let mut first: Option<(&Path, Setup)> = None;
    for folder in folders {
        let found = recount(folder, |_| {})?;
        let mut setup = found.summary.setup;
        let index = std::mem::take(&mut setup.shard.index);
        if let Some(fault) = found.fault {
            let fault = fault.split_once(": ").map_or(&fault[..], |it| it.1);
            return Err(at(folder)(format!("{fault}; finish shard {index} with --resume")));
        }
        let (path, expected) = first.get_or_insert((folder, setup.clone()));
        if let Some(names) = differences(expected, &setup) {
            return Err(at(folder)(format!("it differs from {} in {names}", path.display())));
        }
        if let Some(other) = parts.insert(index, folder) {
            return Err(at(folder)(format!(
                "shard {index} is doubled: it is also {}",
                other.display()
            )));
        }
    }
    let (path, setup) = first.expect("there is at least one folder");
    let expected = (whole.index..setup.shard.count).step_by(whole.count);
    let missing =
        Vec::from_iter(expected.filter(|it| !parts.contains_key(it)).map(|it| it.to_string()));
    if !missing.is_empty() {
        let (count, missing) = (setup.shard.count, missing.join(", "));
        return Err(at(path)(format!(
            "it is one of {count} shards, and these are missing: {missing}"
        )));
    }
    let mut merged = open(Setup { shard: whole, ..setup })?;
    for folder in parts.into_values() {
        let (mut run, mut outcome): (Vec<Line>, _) = (Vec::new(), Ok(()));
        read_lines(folder, |line| {
            run.extend(
                (!matches!(line.record, Record::Note(Note::Settings(_)))).then(|| line.clone()),
            );
            if outcome.is_ok()
                && matches!(line.record, Record::Note(Note::End { .. } | Note::Failure { .. }))
            {
                outcome = merged.copy_run(folder, &std::mem::take(&mut run));
            }
        })?;
        outcome?;
    }
    merged.finish()
}
