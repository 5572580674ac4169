//! JSON that stays text. A parsed value would lose the order of its keys and the digits of its numbers.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// Texts that differ further down than this count as different.
const DEEPEST: usize = 32;

/// The text of one value. It is empty for a field that is not there.
#[derive(Clone, Copy, Default)]
pub(crate) struct Raw<'a>(pub(crate) &'a str);

impl<'a> Raw<'a> {
    /// In their order, doubled names too. Anything but a valid object has none.
    pub(crate) fn fields(self) -> Vec<(String, Self)> {
        serde_json::from_str(self.0).map_or_else(|_| Vec::new(), |Fields(fields)| fields)
    }

    /// Anything but a valid array has none.
    pub(crate) fn items(self) -> Vec<Self> {
        let items: Vec<&RawValue> = serde_json::from_str(self.0).unwrap_or_default();
        items.into_iter().map(|it| Self(it.get())).collect()
    }

    pub(crate) fn get(self, name: &str) -> Self {
        self.fields().into_iter().rfind(|it| it.0 == name).unwrap_or_default().1
    }

    pub(crate) fn string(self) -> Option<String> {
        serde_json::from_str(self.0).ok()
    }

    pub(crate) fn value(self) -> Value {
        serde_json::from_str(self.0).unwrap_or_default()
    }

    /// Where it stands in the text that it was taken from.
    pub(crate) fn span_in(self, whole: &str) -> Range<usize> {
        let start = self.0.as_ptr().addr() - whole.as_ptr().addr();
        start..start + self.0.len()
    }

    /// White space, escapes and the order of keys may differ. Numbers must be spelt alike.
    pub(crate) fn is_same(self, other: Self) -> bool {
        self.is_same_within(other, DEEPEST)
    }

    fn is_same_within(self, other: Self, depth: usize) -> bool {
        let (one, other) = (Self(self.0.trim_ascii()), Self(other.0.trim_ascii()));
        if one.0 == other.0 || depth == 0 {
            return one.0 == other.0;
        }
        let parts = |whole: Self| match whole.0.as_bytes().first() {
            Some(b'{') => {
                let Fields(mut fields) = serde_json::from_str(whole.0).ok()?;
                fields.sort_by(|a, b| a.0.cmp(&b.0));
                Some(fields)
            }
            _ => Some(whole.items().into_iter().map(|it| (String::new(), it)).collect()),
        };
        match (one.0.as_bytes().first(), other.0.as_bytes().first()) {
            (Some(b'"'), Some(b'"')) => one.string().is_some_and(|it| Some(it) == other.string()),
            (Some(b'{'), Some(b'{')) | (Some(b'['), Some(b'[')) => {
                let (Some(ours), Some(theirs)) = (parts(one), parts(other)) else { return false };
                let mut pairs = ours.iter().zip(&theirs);
                ours.len() == theirs.len()
                    && pairs.all(|(a, b)| a.0 == b.0 && a.1.is_same_within(b.1, depth - 1))
            }
            _ => false,
        }
    }
}

/// Replaces parts of a text, which must not overlap.
pub(crate) fn spliced(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|it| it.0.start);
    let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
    for (span, new) in &edits {
        result.extend([&text[copied..span.start], new.as_str()]);
        copied = span.end;
    }
    result + &text[copied..]
}

struct Fields<'a>(Vec<(String, Raw<'a>)>);

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Fields<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            self.0.push((name, Raw(value.get())));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_spacing_escapes_and_key_order_may_differ() {
        let is_same = |one, other| Raw(one).is_same(Raw(other));
        assert!(is_same(r#"{"a":[1,"é"],"b":{}}"#, r#" {"b": { }, "a": [1, "\u00e9"]}"#));
        for (one, other) in [
            ("[2]", "[2.0]"),
            ("[100000000000000000000001]", "[100000000000000000000002]"),
            ("[1,2]", "[2,1]"),
            ("[1]", "[1,1]"),
            ("[[]]", "[{}]"),
            (r#"["1"]"#, "[1]"),
            (r#"["\ud800"]"#, r#"["\ud801"]"#),
            (r#"{"\ud800":1}"#, r#"{"\ud801":1}"#),
            (r#"{"a":null}"#, "{}"),
            (r#"{"a":1}"#, r#"{"b":1}"#),
            (r#"{"a":1,"a":2}"#, r#"{"a":2}"#),
            (r#"{"a":1,"a":2}"#, r#"{"a":2,"a":1}"#),
        ] {
            assert!(!is_same(one, other), "{one} is not {other}");
        }
    }

    #[test]
    fn deep_nesting_does_not_exhaust_the_stack() {
        let nested = |core| format!("{}{core}{}", "[".repeat(20_000), "]".repeat(20_000));
        assert!(!Raw(&nested(1)).is_same(Raw(&nested(2))));
    }
}
