//! Signed reasoning items, and their places among a turn's text and calls.

use serde_json::{Value, json};

/// Items in the order of arrival. Providers check that they come back where they stood.
#[derive(Default)]
pub(crate) struct Items(Vec<Value>);

impl Items {
    /// Keeps an item that came after `place` visible parts of the turn.
    pub(crate) fn keep(&mut self, place: usize, item: Value) {
        self.0.push(json!({ "place": place, "item": item }));
    }

    pub(crate) fn tagged(&self, tag: &str) -> Option<Value> {
        (!self.0.is_empty()).then(|| json!({ tag: self.0 }))
    }
}

/// Puts the items back among the visible parts. One that nothing follows is left out, because
/// both APIs reject a turn that ends in reasoning.
pub(crate) fn weave(
    reasoning: Option<&Value>,
    tag: &str,
    parts: impl Iterator<Item = Value>,
) -> Vec<Value> {
    let kept = reasoning.and_then(|reasoning| reasoning[tag].as_array());
    let mut woven = Vec::new();
    for (place, part) in parts.enumerate() {
        let here = kept.into_iter().flatten().filter(|entry| entry["place"] == place);
        woven.extend(here.map(|entry| entry["item"].clone()));
        woven.push(part);
    }
    woven
}
