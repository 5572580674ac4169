//! Reports where a JSON document departs from its format.

/// A value has the wrong type or content. The message gives its path in the document.
#[derive(Debug, thiserror::Error)]
#[error("at {}: {problem}", if path.is_empty() { "the top level" } else { path })]
pub struct Invalid {
    path: String,
    problem: String,
}

impl Invalid {
    pub fn new(path: impl Into<String>, problem: impl ToString) -> Self {
        Self { path: path.into(), problem: shorten(problem.to_string()) }
    }

    /// Puts the path of an enclosing value before this error's own path.
    pub fn within(self, outer: &str) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        Self { path: format!("{outer}{dot}{}", self.path), ..self }
    }
}

/// Drops the middle of a long message, because serde quotes the offending value, which may be
/// megabytes long, before it says what it expected.
fn shorten(problem: String) -> String {
    const KEPT_AT_EACH_END: usize = 100;
    let mut boundaries = problem.char_indices().map(|(at, _)| at);
    match (boundaries.nth(KEPT_AT_EACH_END), boundaries.nth_back(KEPT_AT_EACH_END)) {
        (Some(head), Some(tail)) => format!("{}…{}", &problem[..head], &problem[tail..]),
        _ => problem,
    }
}
