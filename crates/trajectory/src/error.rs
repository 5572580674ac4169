//! Describes why a log could not be read.

use std::io;

use runahead_wire::json::Invalid;

/// The largest log that is read, once unpacked. Parsing takes several times as much memory.
pub(crate) const MAX_BYTES: u64 = 512 << 20;

/// A log that cannot be used. Its message names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct ReadError {
    name: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not a regular file")]
    NotRegular,
    #[error("larger than the limit of {} MiB; split it into several files", MAX_BYTES >> 20)]
    TooLarge,
    #[error("damaged {0} data: {1}")]
    Packing(&'static str, io::Error),
    #[error("not UTF-8 text (in line {0}); unpack it, or save it as UTF-8")]
    NotUtf8(usize),
    #[error("the file is empty")]
    Empty,
    #[error("cut off: the JSON is unfinished at line {0}")]
    CutOff(usize),
    #[error("nested deeper than the limit of 127 levels")]
    TooDeep,
    #[error("not a JSON document: {0}")]
    NotJson(serde_json::Error),
    #[error("not JSON: {0}")]
    NotJsonLine(String),
    #[error("line {0}: {1}")]
    InLine(usize, Box<Cause>),
    #[error(
        "not a log of a known format (ATIF, Claude Code, Codex, Gemini CLI, Inspect AI, \
         mini-swe-agent, OpenClaw, opencode, OpenHands, OTLP JSON, pi, SWE-agent, τ-bench, \
         τ²-bench, or OpenAI or Anthropic messages)"
    )]
    Foreign,
    #[error("a zip archive that is not a log of Inspect AI; unpack it first")]
    ForeignArchive,
    #[error("the archive unpacks to more than the limit of {} GiB", .0 >> 30)]
    LargeArchive(u64),
    #[error("{0}: {1}")]
    InEntry(String, Box<Cause>),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("the log holds no turn of the model")]
    NoActorTurn,
}

impl Cause {
    /// Puts the path of an enclosing value before this cause's own path, if it has one.
    pub(crate) fn within(self, outer: &str) -> Self {
        if let Self::Invalid(invalid) = self { invalid.within(outer).into() } else { self }
    }

    /// Converts the error for a line of JSONL. Each line is parsed alone, so the parser takes it
    /// for line 1.
    pub(crate) fn of_line(error: serde_json::Error) -> Self {
        let problem = error.to_string().replace(" at line 1 column ", " at column ");
        match Self::from(error) {
            Self::TooDeep => Self::TooDeep,
            _ => Self::NotJsonLine(problem),
        }
    }

    pub(crate) fn in_file(self, name: impl ToString) -> ReadError {
        ReadError { name: name.to_string(), cause: self }
    }
}

impl From<serde_json::Error> for Cause {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() {
            Self::CutOff(error.line())
        } else if error.to_string().starts_with("recursion limit") {
            Self::TooDeep
        } else {
            Self::NotJson(error)
        }
    }
}
