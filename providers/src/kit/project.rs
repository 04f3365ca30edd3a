//! Reading a vendor's settings, and finding a project's own settings files, which may make the vendor run its code.

use std::path::{Path, PathBuf};

use axiowl_core::{Error, Reason, text};
use serde_json::Value;

/// Reads a JSON settings file that may have comments, as vendors allow. Gives `null` if it is missing or does not
/// parse.
pub(crate) fn settings(path: &Path) -> Value {
    parse(&text::read(path).unwrap_or_default())
}

pub(crate) fn parse(source: &str) -> Value {
    jsonc_parser::parse_to_serde_value(&text::hide_surrogates(source), &Default::default()).unwrap_or_default()
}

/// Merges `above` into `below`. Objects are merged by key, lists are joined, and any other value but `null` replaces
/// the one below.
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

/// The files with these names in `folder` and above it, up to its repository's root. Those in `home` itself are left
/// out, since they are the user's and not a project's.
pub(crate) fn files(folder: &Path, home: &Path, names: &[&str]) -> Vec<PathBuf> {
    let home = home.canonicalize().unwrap_or_else(|_| home.into());
    let folders = up_to_repository(folder).into_iter().filter(|it| *it != home);
    folders.flat_map(|it| names.iter().map(move |name| it.join(name))).filter(|path| path.exists()).collect()
}

/// The error for a chat with `read` access whose turn could not be kept to reading.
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
