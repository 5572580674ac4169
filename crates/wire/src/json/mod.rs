//! Parses logs into a JSON tree that borrows from its text and gives null for anything absent.
//!
//! Most of a log is never looked at. `serde_json::Value` would still copy each key and string of
//! it, and build a tree for each object.

mod decode;
mod invalid;
mod parse;

use std::borrow::Cow;
use std::ops::Index;

use serde::Deserialize;
use serde_json::{Number, Value};

pub use self::decode::{decode, decode_known};
pub use self::invalid::Invalid;

#[derive(Clone, PartialEq, Hash)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

static NULL: Json<'static> = Json::Null;

impl<'a> Json<'a> {
    #[inline]
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.fields().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    #[inline]
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn fields(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Returns this value, or `other` if this one is null. Versions of a format often differ in one
    /// name.
    pub fn or<'b>(&'b self, other: &'b Self) -> &'b Self {
        if self.is_null() { other } else { self }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_true(&self) -> bool {
        self.as_bool() == Some(true)
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::List(_))
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Returns the string, or an empty one if the value has another type.
    pub fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// Returns a name or an id, which some logs give as a number.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::Text(text) if !text.is_empty() => Some(text.as_ref().to_owned()),
            Self::Number(number) => Some(number.to_string().trim_end_matches(".0").to_owned()),
            _ => None,
        }
    }

    /// Also accepts a string, because exports through a table turn numbers into text.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(number) => number.as_f64(),
            _ => self.as_str()?.parse().ok().filter(|number: &f64| number.is_finite()),
        }
    }

    /// Also accepts `2.0`, because exports through a table turn integers into floats.
    pub fn as_integer<T: TryFrom<i64>>(&self) -> Option<T> {
        let number = self.as_f64()?;
        (number as i64 as f64 == number).then_some(number as i64)?.try_into().ok()
    }

    pub fn to_value(&self) -> Value {
        Value::deserialize(self).unwrap_or_default()
    }

    /// Parses the document inside a string, for fields that some versions encode twice. Any other
    /// value is returned as it is.
    pub fn unquoted(&self) -> Cow<'_, Json<'_>> {
        let document = self.as_str().and_then(|text| Json::parse(text).ok());
        document.map_or(Cow::Borrowed(self), Cow::Owned)
    }

    /// Visits the items of the list at `path`, and adds an item's index to its error.
    pub fn each<'b>(
        &'b self,
        path: &str,
        mut visit: impl FnMut(&'b Self) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        if !self.is_list() && !self.is_null() {
            return Err(Invalid::new(path, "expected a list"));
        }
        self.items().iter().enumerate().try_for_each(|(index, item)| {
            visit(item).map_err(|error| error.within(&format!("{path}[{index}]")))
        })
    }
}

impl Index<&str> for Json<'_> {
    type Output = Self;

    #[inline]
    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&NULL)
    }
}

impl Index<usize> for Json<'_> {
    type Output = Self;

    fn index(&self, index: usize) -> &Self {
        self.items().get(index).unwrap_or(&NULL)
    }
}
