//! A vendor's settings, and the ones that a project brings along, which may run code of that project's.

use std::path::{Path, PathBuf};

use axiowl_core::{Error, Reason, text};
use serde_json::Value;

/// A settings file as vendors read it, comments and all; `null` if it is missing or does not parse.
pub(crate) fn settings(path: &Path) -> Value {
    parse(&text::read(path).unwrap_or_default())
}

pub(crate) fn parse(source: &str) -> Value {
    jsonc_parser::parse_to_serde_value(&text::hide_surrogates(source), &Default::default()).unwrap_or_default()
}

/// Lays `above` over `below`. Objects are merged, and lists joined.
pub(crate) fn merge(below: &mut Value, above: Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            above.into_iter().for_each(|(key, value)| merge(below.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(below), Value::Array(above)) => below.extend(above),
        (_, Value::Null) => {}
        (below, above) => *below = above,
    }
}

pub(crate) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// `folder` and those above it, as far as the root of its repository if it is in one.
pub(crate) fn up_to_repository(folder: &Path) -> Vec<PathBuf> {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let depth = folder.ancestors().position(|it| it.join(".git").exists()).map_or(usize::MAX, |depth| depth + 1);
    folder.ancestors().take(depth).map(Into::into).collect()
}

/// Each of `names` that exists in one of those folders. What lies in `home` itself is the user's own.
pub(crate) fn files(folder: &Path, home: &Path, names: &[&str]) -> Vec<PathBuf> {
    let home = home.canonicalize().unwrap_or_else(|_| home.into());
    let folders = up_to_repository(folder).into_iter().filter(|it| *it != home);
    folders.flat_map(|it| names.iter().map(move |name| it.join(name))).filter(|path| path.exists()).collect()
}

/// Why a chat that may only read gets no turn.
pub(crate) fn read_not_possible(cause: &str) -> Error {
    Error::new(Reason::Unsupported, format!("the chat has read access, and {cause}"))
        .hint("open it in its window, or give it more with `axiowl agent set NAME --access write`")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_upper_layer_wins_and_lists_add_up() {
        let mut below = parse("// mine\n{\"a\": 1, \"b\": {\"list\": [1], \"c\": 2},}");
        merge(&mut below, json!({"a": 3, "b": {"list": [2], "c": null}}));
        assert_eq!(below, json!({"a": 3, "b": {"list": [1, 2], "c": 2}}));
    }
}
