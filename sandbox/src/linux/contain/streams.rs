//! Makes a command's stdin, stdout and stderr.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::OFlags;

use crate::Input;

/// The reading end of stdout or stderr, which does not block.
pub(crate) struct OutputPipe(PipeReader);

impl OutputPipe {
    /// Returns the reading end, and the writing end for the command.
    pub(super) fn new() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        Ok((Self(reader), writer.into()))
    }

    /// Appends what the pipe holds now, up to `limit` bytes in all; the rest is dropped. Returns
    /// whether the pipe is still open.
    pub(crate) fn read(&self, into: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
        let mut chunk = [0; 1 << 16];
        // The loop reads no more than the largest pipe holds, so that an endless writer cannot keep
        // it going.
        for _ in 0..16 {
            match (&self.0).read(&mut chunk) {
                Ok(0) => return Ok(false),
                Ok(length) => into.extend(&chunk[..length.min(limit - into.len())]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}

impl AsFd for OutputPipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Detects whether a command reads a stdin whose content is not known yet. Reads are not traced, so
/// the probe holds one byte, which any read consumes.
pub(crate) struct StdinProbe {
    pub(super) reader: OwnedFd,
}

impl StdinProbe {
    /// Returns `None` for /dev/null, which a speculation may read freely.
    pub(super) fn new(input: Input) -> io::Result<Option<Self>> {
        let (reader, writer): (OwnedFd, OwnedFd) = match input {
            Input::Null => return Ok(None),
            Input::Pipe => io::pipe().map(|(a, b)| (a.into(), b.into()))?,
            Input::Socket => UnixStream::pair().map(|(a, b)| (a.into(), b.into()))?,
        };
        rustix::io::write(writer, b"\n")?;
        Ok(Some(Self { reader }))
    }

    pub(crate) fn was_read(&self) -> io::Result<bool> {
        Ok(rustix::io::ioctl_fionread(&self.reader)? == 0)
    }
}
