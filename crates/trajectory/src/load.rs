//! From a file, gzipped or not, to its text.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::error::{Cause, MAX_BYTES};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(crate) struct Contents {
    pub bytes: Vec<u8>,
    /// The gzip stream ends early.
    pub is_cut_off: bool,
}

impl Contents {
    pub(crate) fn of(path: &Path) -> Result<Self, Cause> {
        // Checked before opening, since opening a named pipe waits for a writer.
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

    /// The text, without a last character that was cut in two.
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
