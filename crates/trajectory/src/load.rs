//! Loads the text of a file, which may be gzipped.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::error::{Cause, MAX_BYTES};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A log with more text than this is worth reading in pieces.
const LARGE_BYTES: u64 = 4 << 20;

/// gzip makes a log about this many times smaller.
const GZIP_RATIO: u64 = 8;

/// Opens a file as a stream of its unpacked bytes.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    open_with_ratio(path).map(|(source, _)| source)
}

pub(crate) fn open_if_large(path: &Path) -> Option<Box<dyn Read>> {
    let length = fs::metadata(path).ok().filter(|metadata| metadata.is_file())?.len();
    let may_be_large = (LARGE_BYTES / GZIP_RATIO..=MAX_BYTES).contains(&length);
    let (source, ratio) = may_be_large.then(|| open_with_ratio(path))?.ok()?;
    (length * ratio > LARGE_BYTES).then_some(source)
}

fn open_with_ratio(path: &Path) -> io::Result<(Box<dyn Read>, u64)> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(match file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => (Box::new(MultiGzDecoder::new(file)), GZIP_RATIO),
        false => (Box::new(file), 1),
    })
}

pub(crate) struct Contents {
    pub bytes: Vec<u8>,
    /// The gzip stream ends early.
    pub is_cut_off: bool,
}

impl Contents {
    pub(crate) fn of(path: &Path) -> Result<Self, Cause> {
        // The type is checked before opening, since opening a named pipe waits for a writer.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(Cause::NotRegular);
        }
        if metadata.len() > MAX_BYTES {
            return Err(Cause::TooLarge);
        }
        let bytes = fs::read(path)?;
        if bytes.starts_with(&GZIP_MAGIC) {
            unpack(&bytes)
        } else {
            Ok(Self { bytes, is_cut_off: false })
        }
    }

    /// Returns the text, without a last character that was cut in two.
    pub(crate) fn text(&self) -> Result<&str, Cause> {
        str::from_utf8(&self.bytes).or_else(|error| {
            let valid = &self.bytes[..error.valid_up_to()];
            let line = 1 + valid.iter().filter(|byte| **byte == b'\n').count();
            let text = str::from_utf8(valid).ok().filter(|_| error.error_len().is_none());
            text.ok_or(Cause::NotUtf8(line))
        })
    }
}

fn unpack(packed: &[u8]) -> Result<Contents, Cause> {
    // The size in the trailer is no guide: it wraps at 4 GiB, and a cut stream has none.
    let mut bytes = Vec::new();
    match MultiGzDecoder::new(packed).take(MAX_BYTES + 1).read_to_end(&mut bytes) {
        _ if bytes.len() as u64 > MAX_BYTES => Err(Cause::TooLarge),
        Ok(_) => Ok(Contents { bytes, is_cut_off: false }),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof && !bytes.is_empty() => {
            Ok(Contents { bytes, is_cut_off: true })
        }
        Err(error) => Err(Cause::Gzip(error)),
    }
}
