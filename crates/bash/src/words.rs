//! Looks a word up in a list that is written as one string.

/// Whether `word` is one of the blank-separated `words`.
pub fn is_among(word: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known == word)
}

/// Quotes text as one word on one line. It must hold no NUL character.
pub(crate) fn quoted(text: &str) -> String {
    format!("$'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n"))
}
