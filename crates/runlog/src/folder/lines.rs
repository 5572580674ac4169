//! Writes and parses the lines of a folder's audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Split};
use std::path::{Path, PathBuf};

use runahead_runtime::Failure;
use serde_json::Value;

use crate::setup::FORMAT;
use crate::{Line, Note, Record, Setup};

pub(super) const LOG: &str = "audit.jsonl";

pub(super) fn write_line(text: &mut Vec<u8>, line: &Line) {
    serde_json::to_writer(&mut *text, line).expect("a line is plain data");
    text.push(b'\n');
}

/// This reader yields the lines that follow the one with the settings.
pub(crate) struct Lines {
    path: PathBuf,
    source: Split<BufReader<File>>,
    number: usize,
    /// If the last line is cut short, this is its number.
    pub(crate) cut: Option<usize>,
}

impl Lines {
    pub(crate) fn open(folder: &Path) -> Result<(Setup, Self), Failure> {
        let path = folder.join(LOG);
        let source = BufReader::new(File::open(&path).map_err(Failure::at(&path))?).split(b'\n');
        let mut lines = Self { path, source, number: 0, cut: None };
        match lines.read()?.map(|line| line.record) {
            Some(Record::Note(Note::Settings(setup))) => Ok((*setup, lines)),
            _ => Err(Failure::at(&lines.path)("it has no line with the settings")),
        }
    }

    pub(crate) fn read(&mut self) -> Result<Option<Line>, Failure> {
        for bytes in &mut self.source {
            self.number += 1;
            let bytes = bytes.map_err(Failure::at(&self.path))?;
            let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
            let is_newer = |line: Value| line["format"].as_u64() > Some(FORMAT.into());
            if self.number == 1 && serde_json::from_slice(text).is_ok_and(is_newer) {
                return Err(Failure::at(&self.path)("it was written by a newer runahead"));
            }
            match (serde_json::from_slice(text), self.cut) {
                _ if text.is_empty() => {}
                (Ok(line), None) => return Ok(Some(line)),
                (Err(error), None) if error.is_eof() => self.cut = Some(self.number),
                _ => {
                    let number = self.cut.unwrap_or(self.number);
                    let cause = format!("line {number} is no audit record");
                    return Err(Failure::at(&self.path)(cause));
                }
            }
        }
        Ok(None)
    }
}
