//! Reopens a run folder, so that a run can go on after it has ended or crashed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use runahead_runtime::Failure;

use super::lines::{LOG, Lines};
use super::{RunFolder, UNFINISHED, lock, private, unwritable};
use crate::setup::differences;
use crate::{Line, Note, Record, Setup};

impl RunFolder {
    /// Keeps the runs that an earlier replay with the same settings has finished, if there was one.
    pub fn resume(path: &Path, setup: Setup) -> Result<Self, Failure> {
        let tasks = path.join("tasks");
        if lacks_settings(path) {
            let _ = (fs::remove_file(path.join(LOG)), fs::remove_dir(&tasks));
            return Self::create(path, setup);
        }
        let (earlier, _) = Lines::open(path)?;
        let setup = Setup { jobs: earlier.jobs, ..setup };
        if let Some(names) = differences(&earlier, &setup) {
            return Err(Failure::at(path)(format!("its replay differs from this one in {names}")));
        }
        let mut open: HashMap<String, Vec<Line>> = HashMap::new();
        let folder = Self::rewrite(path, setup, |line| {
            let id = line.run.clone();
            let is_end = matches!(line.record, Record::Note(Note::End { .. }));
            open.entry(id.clone()).or_default().push(line);
            let whole = is_end.then(|| open.remove(&id)).flatten();
            whole.filter(|_| tasks.join(&id).is_dir()).unwrap_or_default()
        })?;
        let whole = folder.finished_runs();
        for entry in fs::read_dir(&tasks).map_err(Failure::at(path))?.flatten() {
            if !whole.contains(&*entry.file_name().to_string_lossy()) {
                fs::remove_dir_all(entry.path()).map_err(Failure::at(&entry.path()))?;
            }
        }
        Ok(folder)
    }

    /// Replaces each line of the log by the lines that `kept` returns for it. The old log stays in
    /// place until the new one is complete.
    pub(crate) fn rewrite(
        path: &Path,
        setup: Setup,
        mut kept: impl FnMut(Line) -> Vec<Line>,
    ) -> Result<Self, Failure> {
        let (lock, (_, mut lines)) = (lock(path)?, Lines::open(path)?);
        private::restrict(path);
        let unfinished = path.join(UNFINISHED);
        let _ = fs::remove_dir_all(&unfinished).or_else(|_| fs::remove_file(&unfinished));
        let log = private::create_file(&unfinished).map_err(unwritable(&unfinished))?;
        let copied = Self::start(path, setup, log, lock).and_then(|mut folder| {
            while let Some(line) = lines.read()? {
                folder.append_lines(&kept(line))?;
            }
            Ok(folder)
        });
        let folder = copied.inspect_err(|_| drop(fs::remove_file(&unfinished)))?;
        let _ = ["summary.json", "tasks.csv"].map(|name| fs::remove_file(path.join(name)));
        fs::rename(&unfinished, path.join(LOG)).map_err(unwritable(path))?;
        Ok(folder)
    }
}

/// Returns whether the log is missing or ends within its first line, as it can after a crash.
fn lacks_settings(folder: &Path) -> bool {
    let Ok(log) = File::open(folder.join(LOG)) else { return !folder.join(LOG).exists() };
    let mut line = Vec::new();
    BufReader::new(log).read_until(b'\n', &mut line).is_ok()
        && !line.ends_with(b"\n")
        && serde_json::from_slice::<serde_json::Value>(&line).is_err_and(|error| error.is_eof())
}
