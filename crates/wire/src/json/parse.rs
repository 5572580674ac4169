//! Builds a [`Json`] tree from text, with serde_json's parser.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Number;

use super::Json;

/// Matches an escaped backslash, a surrogate pair or a lone surrogate. The group captures only the
/// lone one.
static SURROGATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
        .expect("a valid pattern")
});

/// Matches a string, or a number that Python writes and JSON lacks. The group captures only the
/// number.
static NOT_FINITE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).expect("a valid pattern"));

impl<'a> Json<'a> {
    /// Parses JSON, and also what agents write by mistake. One in JavaScript that shortens an
    /// output may cut an emoji in half, which becomes U+FFFD. One in Python may write `NaN` or
    /// `Infinity`, which become null.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(text).or_else(|error| {
            let may_be_mended =
                || text.contains("NaN") || text.contains("Infinity") || SURROGATE.is_match(text);
            if error.is_eof() || !may_be_mended() {
                return Err(error);
            }
            let mended = replace_group(&SURROGATE, text, r"\ufffd");
            let mended = replace_group(&NOT_FINITE, &mended, "null");
            let mut parser = serde_json::Deserializer::from_reader(mended.as_bytes());
            let document = Self::deserialize(&mut parser)?;
            parser.end().map(|()| document)
        })
    }
}

/// Replaces those matches in which the pattern's group took part.
fn replace_group<'a>(pattern: &Regex, text: &'a str, replacement: &str) -> Cow<'a, str> {
    pattern.replace_all(text, |found: &Captures| {
        found.get(1).map_or(&found[0], |_| replacement).to_owned()
    })
}

impl<'de> Deserialize<'de> for Json<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Json<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json<'de>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'de>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'de>, E> {
        Ok(Number::from_f64(value).map_or(Json::Null, Json::Number))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Json<'de>, E> {
        Ok(Json::Text(Cow::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'de>, E> {
        Ok(Json::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Json<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Json::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Json<'de>, A::Error> {
        let mut fields = Vec::new();
        while let Some((Json::Text(key), value)) = object.next_entry()? {
            fields.push((key, value));
        }
        Ok(Json::Object(fields))
    }
}
