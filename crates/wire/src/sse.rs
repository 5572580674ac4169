//! Splits a stream of server-sent events into events, however its bytes are divided into chunks.

use std::mem::{replace, take};

/// An event, with only the fields that the model APIs need.
#[derive(Default)]
pub(crate) struct Event {
    /// Whether the event's name is `error`.
    pub(crate) is_error: bool,
    pub(crate) data: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Decoder {
    /// The line and the event that have not ended yet.
    line: Vec<u8>,
    event: Event,
    /// The byte that ended the previous line, which tells CR LF from two line breaks.
    last_break: u8,
}

impl Decoder {
    /// Consumes `chunk` up to the blank line that ends the next event, and returns that event.
    pub(crate) fn next(&mut self, chunk: &mut &[u8]) -> Option<Event> {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) {
            let breaks = [replace(&mut self.last_break, chunk[end]), chunk[end]];
            self.line.extend_from_slice(&chunk[..end]);
            *chunk = &chunk[end + 1..];
            let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
            if let Some(data) = line.strip_prefix(b"data:") {
                self.event.data.extend_from_slice(data.strip_prefix(b" ").unwrap_or(data));
                self.event.data.push(b'\n');
            } else if let Some(name) = line.strip_prefix(b"event:") {
                self.event.is_error = name.trim_ascii() == b"error";
            } else if line.is_empty() && breaks != *b"\r\n" {
                return Some(take(&mut self.event));
            }
            self.line.clear();
        }
        self.line.extend_from_slice(take(chunk));
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_do_not_depend_on_line_endings_or_chunk_sizes() {
        let stream = "data: a\ndata:b\n\n: ping\nevent: error\ndata: é\n\ndata: unfinished\n";
        for ending in ["\n", "\r", "\r\n"] {
            let stream = stream.replace('\n', ending);
            for size in 1..=stream.len() {
                let (mut decoder, mut events) = (Decoder::default(), Vec::new());
                for mut chunk in stream.as_bytes().chunks(size) {
                    while let Some(Event { is_error, data }) = decoder.next(&mut chunk) {
                        events.push((is_error, String::from_utf8(data).unwrap()));
                    }
                }
                assert_eq!(events, [(false, "a\nb\n".into()), (true, "é\n".into())]);
            }
        }
    }
}
