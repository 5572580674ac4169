//! The known formats, and which of them a log's records go to.

use crate::error::Cause;
use crate::json::Json;
use crate::outline::{Outline, RECORDS};
use crate::task::{Namer, Recording};
use crate::timing::timestamp;
use crate::{
    atif, claude_code, codex, messages, mini_swe_agent, openhands, swe_agent, tau_bench, tau2,
};

/// Reads a format in which a run spans records. It passes over those that it does not know.
pub(crate) trait Stream {
    fn add(&mut self, record: &Json) -> Result<(), Cause>;

    /// Gives up the runs that no later record can add to.
    fn take_whole(&mut self) -> Vec<Recording> {
        Vec::new()
    }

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

type Format = (&'static str, Recognises, Reader);

const TAU2: Format = ("tau2-bench", tau2::recognises, Reader::Whole(tau2::read));

/// Plain messages come last, since most other formats hold some.
const FORMATS: [Format; 9] = [
    ("atif", atif::recognises, Reader::Whole(atif::read)),
    TAU2,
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
    runs: Namer<'a>,
    format: Option<Format>,
    stream: Option<Box<dyn Stream>>,
    /// Whether any record's timestamp could be read; none if no record has one.
    knows_time: Option<bool>,
}

impl<'a> Intake<'a> {
    pub(crate) fn new(runs: Namer<'a>) -> Self {
        Self { runs, format: None, stream: None, knows_time: None }
    }

    pub(crate) fn add_outline(&mut self, outline: &Outline<'_>) -> Result<(), Cause> {
        let Some(head) = &outline.head else {
            return outline.each(RECORDS, &mut |record| self.add(record));
        };
        self.format = Some(TAU2);
        let head = Json::parse(head)?;
        tau2::read_lists(&head, &|list, visit| outline.each(list, visit), |it| self.runs.add(it))
    }

    pub(crate) fn add(&mut self, record: &Json) -> Result<(), Cause> {
        let recognised = || FORMATS.into_iter().find(|(_, recognises, _)| recognises(record));
        self.format = self.format.or_else(recognised);
        match self.format {
            Some((_, _, Reader::Stream(start))) => {
                let stream = self.stream.get_or_insert_with(start);
                stream.add(record)?;
                stream.take_whole().into_iter().for_each(|it| self.runs.add(it));
                if self.knows_time != Some(true) && record["timestamp"].as_str().is_some() {
                    self.knows_time = Some(timestamp(record).is_some());
                }
            }
            Some((_, recognises, Reader::Whole(read))) if recognises(record) => {
                read(record, self.runs.stem)?.into_iter().for_each(|it| self.runs.add(it));
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn has_unreadable_times(&self) -> bool {
        self.knows_time == Some(false)
    }

    /// The format's name, and the number of runs.
    pub(crate) fn finish(mut self) -> Result<(&'static str, usize), Cause> {
        let (name, ..) = self.format.ok_or(Cause::Foreign)?;
        self.stream.into_iter().flat_map(Stream::finish).for_each(|it| self.runs.add(it));
        Ok((name, self.runs.finish()))
    }
}
