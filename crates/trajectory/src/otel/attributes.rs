//! Finds a span's attributes, and decodes OTLP's typed values into plain JSON.

use std::borrow::Cow;

use runahead_wire::json::Json;

#[derive(Clone, Copy)]
pub(super) struct Attributes<'a> {
    pub span: &'a Json<'a>,
}

impl<'a> Attributes<'a> {
    /// Returns the value of the first of `keys` that is there, or null.
    pub(super) fn get(self, keys: &[&str]) -> Json<'a> {
        let find = |key: &&str| self.all().find(|attribute| attribute["key"].text() == *key);
        keys.iter().find_map(find).map_or(Json::Null, |attribute| plain(&attribute["value"]))
    }

    pub(super) fn has_prefix(self, prefix: &str) -> bool {
        self.all().any(|attribute| attribute["key"].text().starts_with(prefix))
    }

    /// A request's messages may be on an event of its span instead.
    fn all(self) -> impl Iterator<Item = &'a Json<'a>> {
        let is_details = |event: &&Json| event["name"].text().ends_with("operation.details");
        let details = self.span["events"].items().iter().filter(is_details);
        [self.span].into_iter().chain(details).flat_map(|holder| holder["attributes"].items())
    }
}

fn plain<'a>(value: &'a Json<'a>) -> Json<'a> {
    let known = |(kind, inner): &'a (Cow<'a, str>, Json<'a>)| {
        let members = inner["values"].items().iter();
        let field = |field: &'a Json| (field["key"].text().into(), plain(&field["value"]));
        Some(match &**kind {
            "stringValue" => Json::Text(inner.text().into()),
            "intValue" => Json::Number(inner.as_integer::<i64>()?.into()),
            "doubleValue" | "boolValue" => inner.clone(),
            "arrayValue" => Json::List(members.map(plain).collect()),
            "kvlistValue" => Json::Object(members.map(field).collect()),
            _ => return None,
        })
    };
    value.fields().iter().find_map(known).unwrap_or(Json::Null)
}
