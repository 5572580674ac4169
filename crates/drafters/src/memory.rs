//! Reads and extends the file of `--memory`, which holds past runs for later drafters to learn
//! from.
//!
//! It keeps the runs rather than what was learned from them, so that a task can be left out again,
//! and so that a better drafter profits from an old memory. Writers only append, under a lock.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use runahead_runtime::Failure;
use runahead_trajectory::{Trajectory, read_str, to_atif};
use serde::Deserialize;
use serde_json::{Value, json};

const FORMAT: u32 = 1;

pub struct Memory {
    path: PathBuf,
    file: File,
    /// The number of bytes of the file that have been read.
    offset: u64,
    /// The number of lines in those bytes.
    lines: usize,
    pub runs: Vec<Trajectory>,
    ids: HashSet<String>,
}

#[derive(Deserialize)]
struct Line {
    format: u32,
    id: String,
    run: Value,
}

impl Memory {
    /// Opens a memory, and creates its file if there is none.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(path);
        let file = file.map_err(Failure::at(path))?;
        // An empty file that someone else made, as `touch` does, is taken to be new.
        if file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0) {
            let _ = file.set_permissions(Permissions::from_mode(0o600));
        }
        let (runs, ids) = Default::default();
        let mut memory = Self { path: path.into(), file, offset: 0, lines: 0, runs, ids };
        memory.locked(Self::catch_up).map(|()| memory)
    }

    /// Adds a run unless one with this id is there, and takes in what other processes have added.
    pub fn remember(&mut self, id: &str, run: &Trajectory) -> Result<(), Failure> {
        self.locked(|memory| {
            memory.catch_up()?;
            if !memory.ids.contains(id) {
                // Whatever follows the last whole line was left by a writer that died.
                memory.file.set_len(memory.offset)?;
                let line = json!({"format": FORMAT, "id": id, "run": to_atif(run)});
                let break_before = if memory.ends_line()? { "" } else { "\n" };
                memory.file.write_all(format!("{break_before}{line}\n").as_bytes())?;
            }
            memory.catch_up()
        })
    }

    fn ends_line(&self) -> io::Result<bool> {
        let mut last = *b"\n";
        self.offset.checked_sub(1).map_or(Ok(()), |at| self.file.read_exact_at(&mut last, at))?;
        Ok(last == *b"\n")
    }

    fn locked(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) -> Result<(), Failure> {
        let done = self.file.lock().and_then(|()| work(self)).and(self.file.unlock());
        done.map_err(Failure::at(&self.path))
    }

    fn catch_up(&mut self) -> io::Result<()> {
        let (mut reader, mut bytes) = (BufReader::new(&self.file), Vec::new());
        reader.seek(SeekFrom::Start(self.offset))?;
        while reader.read_until(b'\n', &mut bytes)? > 0 {
            let text = String::from_utf8_lossy(&bytes);
            let text = text.trim_start_matches('\u{feff}').trim();
            let invalid = |cause: &dyn std::fmt::Display| {
                io::Error::other(format!("line {} is no remembered run: {cause}", self.lines + 1))
            };
            // A writer that died leaves the start of a line, without its line break.
            let starts_like_a_run =
                text.bytes().zip(br#"{"format":"#).all(|(byte, expected)| byte == *expected);
            match serde_json::from_str::<Line>(text) {
                _ if text.is_empty() => {}
                Ok(line) if line.format > FORMAT => {
                    return Err(invalid(&"it was written by a newer runahead"));
                }
                Ok(line) if self.ids.insert(line.id.clone()) => {
                    let runs = read_str(&line.run.to_string(), &line.id);
                    self.runs.extend(runs.map_err(|error| invalid(&error))?);
                }
                Ok(_) => {}
                Err(error) if error.is_eof() && !bytes.ends_with(b"\n") && starts_like_a_run => {
                    break;
                }
                Err(error) => return Err(invalid(&error)),
            }
            (self.offset, self.lines) = (self.offset + bytes.len() as u64, self.lines + 1);
            bytes.clear();
        }
        Ok(())
    }
}
