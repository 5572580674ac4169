//! Converts a [`Json`] tree to a format's own types, through serde.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Error;

use super::{Invalid, Json};

/// Gives a document its format's types, or says at which JSON path it departs from them.
pub fn decode<T: DeserializeOwned>(document: &Json) -> Result<T, Invalid> {
    // Tracking the path copies every key, so only a document that failed pays for it.
    T::deserialize(document).or_else(|_| serde_path_to_error::deserialize(document)).map_err(
        |error| {
            let at_root = error.path().iter().next().is_none();
            let path = if at_root { String::new() } else { error.path().to_string() };
            Invalid::new(path, error.into_inner())
        },
    )
}

/// Decodes the list at `path`, with each item's index. An item of a kind that a later version
/// added is passed over, whatever it holds: its `tag` is not `known`, or it has a `type` instead.
pub fn decode_known<T: DeserializeOwned>(
    list: &Json,
    path: &str,
    tag: &str,
    known: &[&str],
) -> Result<Vec<(usize, T)>, Invalid> {
    let (mut decoded, mut index) = (Vec::new(), 0);
    list.each(path, |item| {
        if item[tag].as_str().map_or(!item.has("type"), |kind| known.contains(&kind)) {
            decoded.push((index, decode(item)?));
        }
        index += 1;
        Ok(())
    })?;
    Ok(decoded)
}

impl<'de> Deserializer<'de> for &'de Json<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Json::Null => visitor.visit_unit(),
            Json::Bool(value) => visitor.visit_bool(*value),
            Json::Number(number) => number.deserialize_any(visitor),
            Json::Text(text) => visitor.visit_borrowed_str(text),
            Json::List(items) => SeqDeserializer::new(items.iter()).deserialize_any(visitor),
            Json::Object(fields) => {
                let fields = fields.iter().map(|(key, value)| (key.as_ref(), value));
                MapDeserializer::new(fields).deserialize_any(visitor)
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        _variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.as_str() {
            Some(variant) => visitor.visit_enum(variant.into_deserializer()),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier
    }
}

impl<'de> IntoDeserializer<'de, Error> for &'de Json<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
