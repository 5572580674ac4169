//! JSON that borrows from its text, and is null wherever a log has nothing.
//!
//! Most of a log is never looked at. `serde_json::Value` would still copy each key and string of
//! it, and build a tree for each object.

mod decode;
mod parse;

use std::borrow::Cow;
use std::ops::Index;

use serde::Deserialize;
use serde_json::{Number, Value};

pub(crate) use self::decode::{decode, decode_known};
use crate::error::Cause;

#[derive(Clone, PartialEq, Hash)]
pub(crate) enum Json<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

static NULL: Json<'static> = Json::Null;

impl<'a> Json<'a> {
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.fields().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn fields(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// This value, or `other` if it is null. Versions of a format often differ in one name.
    pub(crate) fn or<'b>(&'b self, other: &'b Self) -> &'b Self {
        if self.is_null() { other } else { self }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn is_true(&self) -> bool {
        self.as_bool() == Some(true)
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self, Self::List(_))
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The string, or nothing if this is none.
    pub(crate) fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// A name or an id, which some logs give as a number.
    pub(crate) fn name(&self) -> Option<String> {
        match self {
            Self::Text(text) if !text.is_empty() => Some(text.as_ref().to_owned()),
            Self::Number(number) => Some(number.to_string().trim_end_matches(".0").to_owned()),
            _ => None,
        }
    }

    /// Exports through a table turn numbers into text.
    pub(crate) fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(number) => number.as_f64(),
            _ => self.as_str()?.parse().ok().filter(|number: &f64| number.is_finite()),
        }
    }

    /// Those exports also turn `2` into `2.0`.
    pub(crate) fn as_integer<T: TryFrom<i64>>(&self) -> Option<T> {
        let number = self.as_f64()?;
        (number as i64 as f64 == number).then_some(number as i64)?.try_into().ok()
    }

    pub(crate) fn to_value(&self) -> Value {
        Value::deserialize(self).unwrap_or_default()
    }

    /// The document in a string, for fields that some versions encode twice.
    pub(crate) fn unquoted(&self) -> Cow<'_, Json<'_>> {
        let document = self.as_str().and_then(|text| Json::parse(text).ok());
        document.map_or(Cow::Borrowed(self), Cow::Owned)
    }

    /// Visits the items of the list at `path`, and adds an item's place to its error.
    pub(crate) fn each<'b>(
        &'b self,
        path: &str,
        mut visit: impl FnMut(&'b Self) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        if !self.is_list() && !self.is_null() {
            return Err(Cause::invalid(path, "expected a list"));
        }
        self.items().iter().enumerate().try_for_each(|(index, item)| {
            visit(item).map_err(|cause| cause.within(&format!("{path}[{index}]")))
        })
    }
}

impl Index<&str> for Json<'_> {
    type Output = Self;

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
