//! Why a log could not be read.

use std::io;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// The largest log that is read. Parsing takes several times as much memory.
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
    #[error("not UTF-8 text (at byte {0}); unpack it, or save it as UTF-8")]
    NotUtf8(usize),
    #[error("the file is empty")]
    Empty,
    #[error("cut off: the JSON is unfinished at line {0}")]
    CutOff(usize),
    #[error("nested deeper than the limit of 127 levels")]
    TooDeep,
    #[error("not a JSON document: {0}")]
    NotJson(serde_json::Error),
    #[error("not a log of a known format (τ²-bench, mini-swe-agent or ATIF)")]
    Foreign,
    #[error("at {path}: {problem}")]
    Invalid { path: String, problem: String },
    #[error("the log holds no turn of the model")]
    NoActorTurn,
}

impl Cause {
    pub(crate) fn invalid(path: impl Into<String>, problem: impl ToString) -> Self {
        Self::Invalid { path: path.into(), problem: shorten(problem.to_string()) }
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

/// Gives a document its format's types, or says at which JSON path it departs from them.
pub(crate) fn decode<T: DeserializeOwned>(document: Value) -> Result<T, Cause> {
    serde_path_to_error::deserialize(document).map_err(|error| {
        let at_root = error.path().iter().next().is_none();
        let path = if at_root { "the top level".into() } else { error.path().to_string() };
        Cause::invalid(path, error.into_inner())
    })
}

/// serde quotes the offending value, which may be megabytes long, before what it expected.
fn shorten(problem: String) -> String {
    const KEPT_AT_EACH_END: usize = 100;
    let mut boundaries = problem.char_indices().map(|(at, _)| at);
    match (boundaries.nth(KEPT_AT_EACH_END), boundaries.nth_back(KEPT_AT_EACH_END)) {
        (Some(head), Some(tail)) => format!("{}…{}", &problem[..head], &problem[tail..]),
        _ => problem,
    }
}
