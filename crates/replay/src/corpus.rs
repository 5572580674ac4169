//! Holds any number of recordings, and keeps little more than their ids in memory.
//!
//! Shards and folds are dealt out over all runs before the first is replayed. So each is read once,
//! and waits in a temporary file. A log that changes meanwhile changes nothing.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runahead_runlog::{Names, Shard, run_name};
use runahead_runtime::{Failure, Interrupt};
use runahead_trajectory::{Logs, Trajectory, Warn};
use tempfile::SpooledTempFile;

/// A corpus of up to this many bytes needs no file.
const IN_MEMORY: usize = 4 << 20;

pub struct Recording {
    /// The id is short, safe as a file name, and the same wherever the log lies.
    pub id: String,
    pub source: Arc<Path>,
    pub task: String,
    ended_at_limit: bool,
    bytes: Range<u64>,
}

pub struct Corpus {
    pub recordings: Vec<Recording>,
    /// These paths could not be read. Each comes with a message that names it and the cause.
    pub skipped: Vec<(PathBuf, String)>,
    names: Names,
    spool: RefCell<SpooledTempFile>,
}

impl Default for Corpus {
    fn default() -> Self {
        let (recordings, skipped, names) = Default::default();
        Self { recordings, skipped, names, spool: SpooledTempFile::new(IN_MEMORY).into() }
    }
}

impl Corpus {
    /// Reads the logs at `paths`. It is an error if none of them holds a run.
    pub fn read(
        paths: &[PathBuf],
        skip_cut_off: bool,
        warn: Warn<'_>,
        interrupt: &Interrupt,
    ) -> Result<Self, Failure> {
        let (logs, mut corpus) = (Logs::find(paths, warn), Self::default());
        for group in &logs.groups {
            let mut reader = logs.reader_for(group);
            for file in group {
                interrupt.check()?;
                corpus.add(&file.path, |each| reader.read(file, each))?;
            }
        }
        logs.repeats().into_iter().for_each(warn);
        let cut_off = corpus.recordings.extract_if(.., |run| skip_cut_off && run.ended_at_limit);
        if let count @ 1.. = cut_off.count() {
            warn(format!("left out {count} runs that ended at a limit"));
        }
        corpus.skipped = logs.skipped();
        if corpus.recordings.is_empty() { Err(Failure::new(logs.unusable())) } else { Ok(corpus) }
    }

    /// Takes in the runs that `read` hands over, if it then says that their log was sound.
    pub(crate) fn add(
        &mut self,
        source: &Path,
        read: impl FnOnce(&mut dyn FnMut(Trajectory)) -> bool,
    ) -> Result<(), Failure> {
        let (source, mut written) = (Arc::<Path>::from(source), Vec::new());
        let is_sound = read(&mut |run| {
            written.push(self.write(&run).map(|bytes| Recording {
                id: run_name(&run),
                source: source.clone(),
                ended_at_limit: run.ended_at_limit,
                task: run.task,
                bytes,
            }));
        });
        for recording in written.into_iter().filter(|_| is_sound) {
            let recording = recording.map_err(in_spool)?;
            self.recordings.push(Recording { id: self.names.numbered(recording.id), ..recording });
        }
        Ok(())
    }

    /// Returns the ids of a shard's runs. They are dealt out in the order of the ids, so that the
    /// order of the files does not matter.
    pub(crate) fn ids_of(&self, shard: Shard) -> HashSet<&str> {
        let mut ids = Vec::from_iter(self.recordings.iter().map(|recording| &recording.id[..]));
        ids.sort_unstable();
        ids.into_iter().skip(shard.index).step_by(shard.count).collect()
    }

    /// Reads the runs back, one at a time.
    pub fn runs(&self) -> impl Iterator<Item = Result<Trajectory, Failure>> {
        self.recordings.iter().map(|recording| self.run(recording))
    }

    pub(crate) fn run(&self, Recording { bytes, .. }: &Recording) -> Result<Trajectory, Failure> {
        let mut packed = vec![0; (bytes.end - bytes.start) as usize];
        let mut spool = self.spool.borrow_mut();
        spool.seek(SeekFrom::Start(bytes.start)).map_err(in_spool)?;
        spool.read_exact(&mut packed).map_err(in_spool)?;
        rmp_serde::from_slice(&packed).map_err(|error| in_spool(io::Error::other(error)))
    }

    fn write(&mut self, run: &Trajectory) -> io::Result<Range<u64>> {
        // The format is MessagePack, since escaping the outputs again would take a tenth of a
        // serial replay.
        let packed = rmp_serde::to_vec_named(run).map_err(io::Error::other)?;
        let spool = self.spool.get_mut();
        let start = spool.seek(SeekFrom::End(0))?;
        spool.write_all(&packed).map(|()| start..start + packed.len() as u64)
    }
}

fn in_spool(error: io::Error) -> Failure {
    let folder = std::env::temp_dir();
    Failure::new(format!("{}: cannot keep the runs here; set TMPDIR: {error}", folder.display()))
}
