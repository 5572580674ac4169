//! Reads and edits fields of a `Value` that may be absent or of an unexpected type.

use serde_json::Value;

/// Returns a string, which is empty if the value is absent or of another type.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns an array, which is empty if the value is absent or of another type.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns whether there is a non-empty string anywhere in `value`.
pub(crate) fn has_content(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_content),
        Value::Array(items) => items.iter().any(has_content),
        other => !text(other).is_empty(),
    }
}

/// Appends to a string field, which need not exist yet.
pub(crate) fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}

/// Sets a field only if the object already has a value there.
pub(crate) fn overwrite(object: &mut Value, name: &str, value: Value) {
    if let Some(field) = object.get_mut(name).filter(|field| !field.is_null()) {
        *field = value;
    }
}
