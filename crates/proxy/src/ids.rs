//! Call ids by position, since a guessed call's id must be known before its provider makes one up.

use blake3::Hasher;
use runahead_models::Api;

use crate::json::{Raw, spliced};
use crate::messages::Place;

/// A place covers the ids before it, so none comes twice even where a client forgets old turns.
pub(crate) fn positional(api: Api, place: Place, position: usize) -> String {
    let digest = Hasher::new().update(place.as_bytes()).update(&position.to_le_bytes()).finalize();
    // Mistral takes nine letters and digits, and nothing else.
    let digits =
        digest.as_bytes()[..9].iter().flat_map(|&it| char::from_digit(u32::from(it) % 36, 36));
    let prefix = if api == Api::Messages { "toolu_" } else { "" };
    prefix.chars().chain(digits).collect()
}

/// Renames the calls of one answer, and leaves every other byte as it is.
pub(crate) struct Renamer {
    api: Api,
    place: Place,
    renamed: Vec<String>,
    /// Ids that signed reasoning has named before their calls came.
    bound: Vec<String>,
}

impl Renamer {
    /// `place` is the request's.
    pub(crate) fn new(api: Api, place: Place) -> Self {
        Self { api, place, renamed: Vec::new(), bound: Vec::new() }
    }

    /// `piece` is a whole answer, or a line of its stream. `None` if there is nothing to change.
    pub(crate) fn rename(&mut self, piece: &str) -> Option<String> {
        if !piece.contains("tool_") && !piece.contains("reasoning_details") {
            return None;
        }
        let json = Raw(piece.strip_prefix("data:").unwrap_or(piece));
        let (mut calls, mut details) = (Vec::new(), Vec::new());
        if self.api == Api::Messages {
            calls = json.get("content").items();
            calls.push(json.get("content_block"));
            calls.retain(|block| block.get("type").0 == "\"tool_use\"");
        }
        for choice in json.get("choices").items() {
            for message in [choice.get("delta"), choice.get("message")] {
                calls.extend(message.get("tool_calls").items());
                details.extend(message.get("reasoning_details").items());
            }
        }
        for id in calls.iter().filter_map(|call| call.get("id").string()) {
            if is_opaque(&id) && !self.renamed.contains(&id) && !self.bound.contains(&id) {
                self.renamed.push(id);
            }
        }
        self.bound.extend(details.iter().filter_map(|detail| detail.get("id").string()));
        let edits = Vec::from_iter(calls.iter().chain(&details).filter_map(|holder| {
            let id = holder.get("id");
            let old = id.string()?;
            let position = self.renamed.iter().position(|it| *it == old)?;
            Some((id.span_in(piece), format!("\"{}\"", positional(self.api, self.place, position))))
        }));
        (!edits.is_empty()).then(|| spliced(piece, edits))
    }
}

/// Other ids carry something that their provider needs back, such as a tool's name or a signature.
fn is_opaque(id: &str) -> bool {
    (1..=64).contains(&id.len())
        && id.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renamed(api: Api, pieces: &[&str]) -> String {
        let place = blake3::hash(b"");
        let mut renamer = Renamer::new(api, place);
        let pieces = pieces.iter().map(|&it| renamer.rename(it).unwrap_or(it.into()));
        String::from_iter(pieces)
            .replace(&positional(api, place, 0), "FIRST")
            .replace(&positional(api, place, 1), "SECOND")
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
