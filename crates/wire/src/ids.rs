//! Derives call ids from their position in a conversation, since a guessed call's id must be known
//! before its provider makes one up.

use blake3::Hasher;

use crate::Api;
use crate::history::PrefixDigest;
use crate::raw::{Raw, spliced};

/// Returns the id of an answer's call at `position`. The digest covers the previous turn's ids, so
/// no id comes twice even where a client forgets old turns.
pub(crate) fn positional_id(api: Api, prefix: PrefixDigest, position: usize) -> String {
    let digest = Hasher::new().update(prefix.as_bytes()).update(&position.to_le_bytes()).finalize();
    // Mistral takes nine letters and digits, and nothing else.
    let digits =
        digest.as_bytes()[..9].iter().flat_map(|&byte| char::from_digit(u32::from(byte) % 36, 36));
    let start = if api == Api::Messages { "toolu_" } else { "" };
    start.chars().chain(digits).collect()
}

/// Renames the calls of one answer, and leaves every other byte as it is.
pub struct IdRewriter {
    api: Api,
    prefix: PrefixDigest,
    renamed: Vec<String>,
    /// Signed reasoning named these ids before their calls came, so they must not change.
    signed: Vec<String>,
}

impl IdRewriter {
    /// `prefix` is the digest of the request that is being answered.
    pub fn new(api: Api, prefix: PrefixDigest) -> Self {
        Self { api, prefix, renamed: Vec::new(), signed: Vec::new() }
    }

    /// Rewrites a whole answer or one line of a stream, or returns `None` if there is nothing to
    /// change.
    pub fn rename(&mut self, piece: &str) -> Option<String> {
        if !piece.contains("tool_") && !piece.contains("reasoning_details") {
            return None;
        }
        let json = Raw::new(piece.strip_prefix("data:").unwrap_or(piece));
        let (mut calls, mut details) = (Vec::new(), Vec::new());
        if self.api == Api::Messages {
            calls = json.get("content").items();
            calls.push(json.get("content_block"));
            calls.retain(|block| block.get("type").text == "\"tool_use\"");
        }
        for choice in json.get("choices").items() {
            for message in [choice.get("delta"), choice.get("message")] {
                calls.extend(message.get("tool_calls").items());
                details.extend(message.get("reasoning_details").items());
            }
        }
        for id in calls.iter().filter_map(|call| call.get("id").string()) {
            if is_opaque(&id) && !self.renamed.contains(&id) && !self.signed.contains(&id) {
                self.renamed.push(id);
            }
        }
        self.signed.extend(details.iter().filter_map(|detail| detail.get("id").string()));
        let edits = Vec::from_iter(calls.iter().chain(&details).filter_map(|holder| {
            let id = holder.get("id");
            let old = id.string()?;
            let position = self.renamed.iter().position(|known| *known == old)?;
            Some((
                id.span_in(piece),
                format!("\"{}\"", positional_id(self.api, self.prefix, position)),
            ))
        }));
        (!edits.is_empty()).then(|| spliced(piece, edits))
    }
}

/// Returns whether an id looks random. Other ids carry something that their provider needs back,
/// such as a tool's name or a signature.
fn is_opaque(id: &str) -> bool {
    (1..=64).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renamed(api: Api, pieces: &[&str]) -> String {
        let prefix = blake3::hash(b"");
        let mut rewriter = IdRewriter::new(api, prefix);
        let pieces = pieces.iter().map(|&piece| rewriter.rename(piece).unwrap_or(piece.into()));
        String::from_iter(pieces)
            .replace(&positional_id(api, prefix, 0), "FIRST")
            .replace(&positional_id(api, prefix, 1), "SECOND")
    }

    #[test]
    fn an_argument_that_looks_like_the_id_keeps_its_bytes() {
        let answer = |id| {
            format!(
                r#"{{"id":"1", "content":[{{"type":"tool_use","input":{{"id":"1","x":1.50}},"id" : "{id}"}}]}}"#
            )
        };
        assert_eq!(renamed(Api::Messages, &[&answer("1")]), answer("FIRST"));
    }

    #[test]
    fn an_id_keeps_its_new_name_through_a_stream_unless_it_has_a_meaning() {
        let line = |field, id| {
            format!("data: {{\"choices\":[{{\"delta\":{{\"{field}\":[{{\"id\":\"{id}\"}}]}}}}]}}\r")
        };
        let cases = [
            ("tool_calls", "a", "FIRST"),
            ("tool_calls", "a", "FIRST"),
            ("tool_calls", "b", "SECOND"),
            ("reasoning_details", "a", "FIRST"),
            ("reasoning_details", "c", "c"),
            ("tool_calls", "c", "c"),
            ("tool_calls", "functions.ls:0", "functions.ls:0"),
        ];
        let given = cases.map(|(field, id, _)| line(field, id));
        let expected = cases.map(|(field, _, id)| line(field, id)).concat();
        assert_eq!(renamed(Api::Chat, &given.each_ref().map(String::as_str)), expected);
    }
}
