//! Looks a word up in a list that is written as one string.

/// Whether `word` is one of the blank-separated `words`.
pub fn is_among(word: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|known| known == word)
}
