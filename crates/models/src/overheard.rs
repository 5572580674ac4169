//! Reads an answer that is on its way to another program.

use crate::reply::{Pulse, Reader};
use crate::{Answer, Api, Progress};

pub struct Overheard {
    reader: Reader<'static>,
    has_failed: bool,
}

impl Overheard {
    pub fn new(api: Api) -> Self {
        // The closure has no size, so nothing is leaked.
        let nobody = Box::leak(Box::new(|_: Progress<'_>| {}));
        Self { reader: Reader::new(api, nobody), has_failed: false }
    }

    /// Reads an answer that was not streamed.
    pub fn whole(self, body: &[u8]) -> Option<Answer> {
        self.reader.whole(body).ok()
    }

    /// Reads a line of a stream, and says whether the answer has ended or failed with it.
    pub fn line(&mut self, line: &str) -> bool {
        let pulse = match line.split_once(':') {
            Some(("event", name)) => self.reader.event(Some(name.trim()), ""),
            Some(("data", data)) => self.reader.event(None, data),
            _ => Ok(Pulse::Idle),
        };
        self.has_failed |= pulse.is_err();
        matches!(pulse, Ok(Pulse::End) | Err(_))
    }

    /// The stream's answer, if it is complete.
    pub fn finish(self) -> Option<Answer> {
        self.reader.finish().ok().filter(|_| !self.has_failed)
    }
}
