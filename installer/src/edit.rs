//! What each kind of step does to a file's text, and how that is undone. `None` is a file that does not exist.

use std::path::Path;

use axiowl_core::{Result, provider::Step};
use serde_json::Value;

use crate::{json, toml};

const BOM: &str = "\u{feff}";

/// Runs an edit on the text after its byte order mark, if it has one, and keeps the mark.
fn keeping_bom(text: &str, edit: impl FnOnce(&str) -> Result<String>) -> Result<String> {
    let (mark, rest) = text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest));
    Ok(format!("{mark}{}", edit(rest)?))
}

fn json_place<'a>(step: &Step, path: &'a Path, keys: &'a [String], value: &'a Value) -> json::Place<'a> {
    let kind = match step {
        Step::JsonItem { .. } => json::Kind::Item,
        Step::JsonDefault { .. } => json::Kind::Default,
        _ => json::Kind::Entry,
    };
    json::Place { kind, path, keys, value }
}

/// Whether two steps set the same thing, perhaps to different values.
pub(crate) fn same_place(a: &Step, b: &Step) -> bool {
    match (a, b) {
        (Step::File { .. }, Step::File { .. }) => true,
        (Step::TomlEntry { keys: a, .. }, Step::TomlEntry { keys: b, .. })
        | (
            Step::JsonEntry { keys: a, .. } | Step::JsonDefault { keys: a, .. },
            Step::JsonEntry { keys: b, .. } | Step::JsonDefault { keys: b, .. },
        ) => a == b,
        _ => a == b,
    }
}

/// The value that the step would replace, in a form that `revert` can put back.
pub(crate) fn current_value(step: &Step, text: Option<&str>) -> Result<Option<String>> {
    match step {
        Step::File { .. } => Ok(text.map(Into::into)),
        Step::Command(_) => Ok(None),
        Step::TomlEntry { path, keys, .. } => toml::get(path, text.unwrap_or_default().trim_start_matches(BOM), keys),
        Step::JsonEntry { path, keys, value }
        | Step::JsonDefault { path, keys, value }
        | Step::JsonItem { path, keys, value } => json_place(step, path, keys, value)
            .current_value(text.unwrap_or_default().trim_start_matches(BOM))
            .map(Some),
    }
}

pub(crate) fn apply(step: &Step, text: Option<&str>) -> Result<String> {
    match step {
        Step::File { content, .. } => Ok(content.clone()),
        Step::Command(_) => Ok(text.unwrap_or_default().into()),
        Step::TomlEntry { path, keys, value } => {
            keeping_bom(text.unwrap_or_default(), |text| toml::set(path, text, keys, value))
        }
        Step::JsonEntry { path, keys, value }
        | Step::JsonDefault { path, keys, value }
        | Step::JsonItem { path, keys, value } => {
            keeping_bom(text.unwrap_or_default(), |text| json_place(step, path, keys, value).set(text))
        }
    }
}

/// Undoes a step. `displaced` is what `current_value` returned before the step was applied.
pub(crate) fn revert(step: &Step, displaced: Option<&str>, text: Option<String>) -> Result<Option<String>> {
    let Some(text) = text else { return Ok(None) };
    match step {
        Step::File { content, .. } if *content == text => Ok(displaced.map(Into::into)),
        // A file of ours that the user has edited is left as it is.
        Step::File { .. } | Step::Command(_) => Ok(Some(text)),
        Step::TomlEntry { path, keys, value } => {
            keeping_bom(&text, |text| toml::unset(path, text, keys, value, displaced)).map(Some)
        }
        Step::JsonEntry { path, keys, value }
        | Step::JsonDefault { path, keys, value }
        | Step::JsonItem { path, keys, value } => {
            keeping_bom(&text, |text| json_place(step, path, keys, value).unset(text, displaced)).map(Some)
        }
    }
}

/// Whether a file that we made has nothing of anyone else's left in it.
pub(crate) fn is_blank(text: &str) -> bool {
    json::is_empty(text)
}
