//! One entry or list item of ours in a user's JSON file, which may have comments and trailing commas.

use std::path::Path;

use axiowl_core::{
    Error, Result,
    text::{hide_surrogates, show_surrogates},
};
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstRootNode},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What the file had at `keys` before our step was applied.
#[derive(Default, Serialize, Deserialize)]
struct Before {
    /// How many of the keys existed. We created the containers for the rest.
    depth: usize,
    /// The entry that ours replaced, or the item that was there already.
    value: Option<Value>,
}

/// Which of `Step::JsonEntry`, `Step::JsonDefault` and `Step::JsonItem` a place is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Entry,
    Default,
    Item,
}

pub(crate) struct Place<'a> {
    pub kind: Kind,
    pub path: &'a Path,
    pub keys: &'a [String],
    pub value: &'a Value,
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(value) => CstInputValue::Number(value.to_string()),
        Value::String(value) => CstInputValue::String(value.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(entries) => {
            CstInputValue::Object(entries.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

pub(crate) fn parse(path: &Path, text: &str) -> Result<CstRootNode> {
    // By default the parser also accepts what the vendors' programs reject, such as a missing comma.
    let strict = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(&hide_surrogates(text), &strict).map_err(|error| {
        Error::invalid(format!("{}:{}: {}", path.display(), error.line_display(), error.kind()))
            .hint("correct that line, then try again")
    })
}

impl Place<'_> {
    fn wrong_type(&self, key: &str, wanted: &str) -> Error {
        Error::invalid(format!("{}: `{key}` is not {wanted}", self.path.display())).hint("correct it, then try again")
    }

    /// Refuses a key that appears twice, because we would edit the first and the vendor's program reads the last.
    fn check_single(&self, object: &CstObject, key: &str) -> Result<()> {
        let names = object.properties().into_iter().filter_map(|entry| entry.name()?.decoded_value().ok());
        if names.filter(|name| name == key).count() > 1 {
            let detail = format!("{}: `{key}` appears twice", self.path.display());
            return Err(Error::invalid(detail).hint("merge the two, then try again"));
        }
        Ok(())
    }

    /// The object after `depth` keys, if the file has it.
    fn object(&self, root: &CstRootNode, depth: usize) -> Option<CstObject> {
        self.keys.iter().take(depth).try_fold(root.object_value()?, |object, key| object.object_value(key))
    }

    pub(crate) fn current_value(&self, text: &str) -> Result<String> {
        let whole = parse(self.path, text)?.to_serde_value().unwrap_or_default();
        let found: Vec<&Value> =
            self.keys.iter().scan(&whole, |value, key| value.get(key).inspect(|next| *value = next)).collect();
        let value = found.last().copied().filter(|_| found.len() == self.keys.len());
        let value = match self.kind {
            Kind::Entry | Kind::Default => value,
            Kind::Item => {
                value.and_then(Value::as_array).and_then(|items| items.iter().find(|item| *item == self.value))
            }
        };
        Ok(serde_json::to_string(&Before { depth: found.len(), value: value.cloned() })?)
    }

    pub(crate) fn set(&self, text: &str) -> Result<String> {
        let root = parse(self.path, if text.trim().is_empty() { "{}\n" } else { text })?;
        let Some((last, parents)) = self.keys.split_last() else { return Ok(text.into()) };
        let mut object = root.object_value_or_create().ok_or_else(|| self.wrong_type("the whole file", "an object"))?;
        for key in parents {
            self.check_single(&object, key)?;
            object = object.object_value_or_create(key).ok_or_else(|| self.wrong_type(key, "an object"))?;
        }
        self.check_single(&object, last)?;
        match (self.kind, object.get(last)) {
            (Kind::Entry, Some(old)) if old.value().and_then(|it| it.to_serde_value()).as_ref() == Some(self.value) => {
            }
            (Kind::Entry, Some(old)) => old.set_value(input(self.value)),
            (Kind::Default, Some(_)) => {}
            (Kind::Entry | Kind::Default, None) => drop(object.append(last, input(self.value))),
            (Kind::Item, _) => {
                let list = object.array_value_or_create(last).ok_or_else(|| self.wrong_type(last, "a list"))?;
                if !list.elements().iter().any(|item| item.to_serde_value().as_ref() == Some(self.value)) {
                    list.append(input(self.value));
                }
            }
        }
        Ok(show_surrogates(&root.to_string()))
    }

    pub(crate) fn unset(&self, text: &str, displaced: Option<&str>) -> Result<String> {
        let before: Before = displaced.map(serde_json::from_str).transpose()?.unwrap_or_default();
        let root = parse(self.path, text)?;
        let entry = |depth: usize| self.object(&root, depth)?.get(self.keys.get(depth)?);
        let Some(ours) = self.keys.len().checked_sub(1).and_then(entry) else { return Ok(text.into()) };
        let is_ours = |value: Option<Value>| value.as_ref() == Some(self.value);
        // The journal stores a `null` and a missing value alike. If all the keys existed, the value was `null`.
        let was_null = self.kind != Kind::Item && before.depth == self.keys.len();
        match (self.kind, &before.value.or(was_null.then_some(Value::Null))) {
            (Kind::Item | Kind::Default, Some(_)) => {}
            (Kind::Item, None) => {
                let items = ours.array_value().map(|list| list.elements()).unwrap_or_default();
                items.into_iter().filter(|item| is_ours(item.to_serde_value())).for_each(|item| item.remove());
            }
            // A plain value that the user has changed since we set it is left alone. An object of ours is taken out
            // even if they have added to it.
            (Kind::Entry | Kind::Default, _)
                if !self.value.is_object() && !is_ours(ours.value().and_then(|it| it.to_serde_value())) => {}
            (Kind::Entry, Some(theirs)) => ours.set_value(input(theirs)),
            (Kind::Entry | Kind::Default, None) => ours.remove(),
        }
        for container in (before.depth..self.keys.len()).rev().filter_map(entry) {
            // Emptiness is judged on the text, so that a container that holds only a comment stays.
            if container.value().is_some_and(|value| is_empty(&value.to_string())) {
                container.remove();
            }
        }
        Ok(show_surrogates(&root.to_string()))
    }
}

pub(crate) fn is_empty(text: &str) -> bool {
    matches!(text.split_whitespace().collect::<String>().as_str(), "" | "{}" | "[]")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn round_trip(kind: Kind, value: &Value, text: &str, meanwhile: impl Fn(String) -> String) -> String {
        let place = Place { kind, path: Path::new("s.json"), keys: &["a".into(), "b".into()], value };
        let (before, added) = (place.current_value(text).unwrap(), place.set(text).unwrap());
        assert_eq!(place.set(&added).unwrap(), added);
        assert!(added.contains("ours"), "{added}");
        place.unset(&meanwhile(added), Some(&before)).unwrap()
    }

    #[test]
    fn comments_line_ends_and_what_the_user_changed_meanwhile_survive() {
        let text = "// mine\r\n{\r\n\t\"x\": 1, // why\r\n\t\"z\": [\"\\ud83d \\\\uD8\",],\r\n}\r\n";
        for (kind, value) in [(Kind::Entry, json!({"k": "ours"})), (Kind::Item, json!("ours"))] {
            assert_eq!(round_trip(kind, &value, text, |it| it.replace(": 1", ": 5")), text.replace(": 1", ": 5"));
        }
    }

    #[test]
    fn what_was_there_before_comes_back() {
        for text in [r#"{"a": {"b": ["ours", "theirs"]}}"#, r#"{"a": {"b": ["theirs"]}}"#, r#"{"a": {"b": []}}"#] {
            assert_eq!(round_trip(Kind::Item, &json!("ours"), text, |it| it), text);
        }
        for text in [r#"{"a": {"b": false}}"#, r#"{"a": {"b": null}}"#] {
            assert_eq!(round_trip(Kind::Entry, &json!("ours"), text, |it| it), text);
            assert!(round_trip(Kind::Entry, &json!("ours"), text, |it| it.replace("ours", "new")).contains("new"));
        }
    }

    #[test]
    fn a_file_that_does_not_parse_or_fit_is_named() {
        let place = Place { kind: Kind::Item, path: Path::new("s.json"), keys: &["a".into()], value: &json!(1) };
        assert!(place.set("{\n\"x\": 1\n\"y\": 2}").unwrap_err().detail.starts_with("s.json:2: "));
        assert_eq!(place.set(r#"{"a": 1}"#).unwrap_err().detail, "s.json: `a` is not a list");
        assert_eq!(place.set(r#"{"a": [], "a": []}"#).unwrap_err().detail, "s.json: `a` appears twice");
    }
}
