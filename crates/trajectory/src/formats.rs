//! The known formats, and which of them a log's records go to.

use crate::error::Cause;
use crate::json::Json;
use crate::task::Recording;
use crate::timing::timestamp;
use crate::{
    atif, claude_code, codex, messages, mini_swe_agent, openhands, swe_agent, tau_bench, tau2,
};

/// Reads a format in which a run spans records. It passes over those that it does not know.
pub(crate) trait Stream {
    fn add(&mut self, record: &Json) -> Result<(), Cause>;
    fn finish(self: Box<Self>) -> Vec<Recording>;
}

type Recognises = fn(&Json) -> bool;
type Read = fn(&Json, &str) -> Result<Vec<Recording>, Cause>;

#[derive(Clone, Copy)]
enum Reader {
    /// A record holds whole runs. The function takes the file's stem too.
    Whole(Read),
    Stream(fn() -> Box<dyn Stream>),
}

/// Plain messages come last, since most other formats hold some.
const FORMATS: [(&str, Recognises, Reader); 9] = [
    ("atif", atif::recognises, Reader::Whole(atif::read)),
    ("tau2-bench", tau2::recognises, Reader::Whole(tau2::read)),
    ("mini-swe-agent", mini_swe_agent::recognises, Reader::Whole(mini_swe_agent::read)),
    ("tau-bench", tau_bench::recognises, Reader::Whole(tau_bench::read)),
    ("swe-agent", swe_agent::recognises, Reader::Whole(swe_agent::read)),
    ("claude-code", claude_code::recognises, Reader::Stream(start::<claude_code::Session>)),
    ("codex", codex::recognises, Reader::Stream(start::<codex::Session>)),
    ("openhands", openhands::recognises, Reader::Stream(start::<openhands::Runs>)),
    ("messages", messages::recognises, Reader::Stream(start::<messages::Chats>)),
];

fn start<S: Stream + Default + 'static>() -> Box<dyn Stream> {
    Box::<S>::default()
}

/// Takes a log's records. The first one that is recognised settles the format.
pub(crate) struct Intake<'a> {
    file_stem: &'a str,
    format: Option<(&'static str, Recognises, Reader)>,
    stream: Option<Box<dyn Stream>>,
    recordings: Vec<Recording>,
    /// Whether any record's timestamp could be read; none if no record has one.
    knows_time: Option<bool>,
}

impl<'a> Intake<'a> {
    pub(crate) fn new(file_stem: &'a str) -> Self {
        Self { file_stem, format: None, stream: None, recordings: Vec::new(), knows_time: None }
    }

    pub(crate) fn add(&mut self, record: &Json) -> Result<(), Cause> {
        let recognised = || FORMATS.into_iter().find(|(_, recognises, _)| recognises(record));
        self.format = self.format.or_else(recognised);
        match self.format {
            Some((_, _, Reader::Stream(start))) => {
                self.stream.get_or_insert_with(start).add(record)?;
                if self.knows_time != Some(true) && record["timestamp"].as_str().is_some() {
                    self.knows_time = Some(timestamp(record).is_some());
                }
            }
            Some((_, recognises, Reader::Whole(read))) if recognises(record) => {
                self.recordings.extend(read(record, self.file_stem)?);
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn has_unreadable_times(&self) -> bool {
        self.knows_time == Some(false)
    }

    /// The format's name, and the runs.
    pub(crate) fn finish(self) -> Result<(&'static str, Vec<Recording>), Cause> {
        let (name, ..) = self.format.ok_or(Cause::Foreign)?;
        Ok((name, self.stream.map_or(self.recordings, Stream::finish)))
    }
}
