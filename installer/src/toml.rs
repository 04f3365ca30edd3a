//! One table of ours in a user's TOML file.
//!
//! An edit is made twice: by adding or cutting plain text, which disturbs no other byte, and through the parser. The
//! plain result is used if it means the same as the parser's.

use std::path::Path;

use axiowl_core::{Error, Result, edit_toml};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

/// The file's data as a JSON value, so that two texts can be compared whatever their formatting.
pub(crate) fn meaning(path: &Path, text: &str) -> Result<Value> {
    // An empty edit, for its error, which names the line of a syntax fault.
    edit_toml(path, text, |_| Ok(()))?;
    // TOML lets a parser choose the line ends within a multi-line string, so they are made uniform first.
    toml_edit::de::from_str(&text.replace("\r\n", "\n"))
        .map_err(|error| Error::invalid(format!("{}: {}", path.display(), error.message())))
}

fn table_of(value: &Value) -> Result<Table> {
    Ok(toml_edit::ser::to_document(value).map_err(|error| Error::invalid(error.to_string()))?.into_table())
}

/// The table that holds the last key, made if need be.
fn parent<'a>(path: &Path, document: &'a mut DocumentMut, keys: &[String]) -> Result<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in keys.iter().take(keys.len().saturating_sub(1)) {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        table = table.entry(key).or_insert(implicit.into()).as_table_like_mut().ok_or_else(|| {
            Error::invalid(format!("{}: `{key}` is not a table", path.display())).hint("correct it, then try again")
        })?;
    }
    Ok(table)
}

/// Puts `entry` at `keys`, or with `None` removes what is there.
fn put(path: &Path, text: &str, keys: &[String], entry: Option<Table>) -> Result<String> {
    edit_toml(path, text, |document| {
        let parent = parent(path, document, keys)?;
        let key = keys.last().map_or("", String::as_str);
        let old = parent.get(key).and_then(Item::as_table);
        let position = old.and_then(Table::position);
        let decor = old.map(|old| old.decor().clone()).unwrap_or_default();
        match entry {
            Some(mut table) => {
                table.set_position(position);
                *table.decor_mut() = decor;
                parent.insert(key, table.into());
            }
            None => {
                parent.remove(key);
                // A comment above our table's header is the user's, so it is kept, at the end of the file.
                let comment = decor.prefix().and_then(|prefix| prefix.as_str()).filter(|prefix| prefix.contains('#'));
                let trailing =
                    format!("{}{}", comment.unwrap_or_default(), document.trailing().as_str().unwrap_or_default());
                document.set_trailing(trailing);
            }
        }
        Ok(())
    })
}

/// Our table as text of its own, with the file's line ends.
fn block(path: &Path, text: &str, keys: &[String], value: &Value) -> Result<String> {
    let block = put(path, "", keys, Some(table_of(value)?))?;
    let spaced = if text.is_empty() { block } else { format!("\n{block}") };
    Ok(if text.contains("\r\n") { spaced.replace('\n', "\r\n") } else { spaced })
}

fn at<'a>(meaning: &'a Value, keys: &[String]) -> Option<&'a Value> {
    keys.iter().try_fold(meaning, |value, key| value.get(key))
}

/// The entry at `keys`, as JSON.
pub(crate) fn get(path: &Path, text: &str, keys: &[String]) -> Result<Option<String>> {
    Ok(at(&meaning(path, text)?, keys).map(Value::to_string))
}

/// Returns `plain` if it means the same as `parsed`, and otherwise `parsed`.
fn prefer(path: &Path, plain: String, parsed: String) -> String {
    if meaning(path, &plain).is_ok_and(|plain| meaning(path, &parsed).is_ok_and(|parsed| plain == parsed)) {
        plain
    } else {
        parsed
    }
}

pub(crate) fn set(path: &Path, text: &str, keys: &[String], value: &Value) -> Result<String> {
    if at(&meaning(path, text)?, keys) == Some(value) {
        return Ok(text.into());
    }
    let appended = format!("{text}{}", block(path, text, keys, value)?);
    Ok(prefer(path, appended, put(path, text, keys, Some(table_of(value)?))?))
}

pub(crate) fn unset(path: &Path, text: &str, keys: &[String], ours: &Value, displaced: Option<&str>) -> Result<String> {
    if let Some(displaced) = displaced {
        return set(path, text, keys, &serde_json::from_str(displaced)?);
    }
    if at(&meaning(path, text)?, keys).is_none() {
        return Ok(text.into());
    }
    let spaced = block(path, text, keys, ours)?;
    let cut = text.replacen(if text.contains(&spaced) { &spaced } else { spaced.trim_start() }, "", 1);
    Ok(prefer(path, cut, put(path, text, keys, None)?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn keys() -> Vec<String> {
        vec!["servers".into(), "ours".into()]
    }

    #[test]
    fn adding_and_removing_gives_back_the_same_bytes() {
        let (path, value) = (Path::new("c.toml"), json!({"command": "/a b/é", "args": ["x"]}));
        for text in [
            "",
            "a = 1",
            "# last\r\n",
            "a.x = 1\nb = 2\na.y = 3\r\n",
            "s = '''a\nb'''\r\n",
            "[servers]\n",
            "[servers.other]\nx = 1\n# end\n",
            "servers = { other = { x = 1 } }\n",
        ] {
            let added = set(path, text, &keys(), &value).unwrap();
            assert_eq!(at(&meaning(path, &added).unwrap(), &keys()), Some(&value), "{added}");
            assert_eq!(set(path, &added, &keys(), &value).unwrap(), added);
            let removed = unset(path, &added, &keys(), &value, None).unwrap();
            assert_eq!(removed.replace(" ", ""), text.replace(" ", ""));
            assert!(removed == text || text.starts_with("servers = "), "{removed}");
        }
    }

    #[test]
    fn keys_added_to_our_table_do_not_fall_into_the_one_before() {
        let (path, value) = (Path::new("c.toml"), json!({"command": "x"}));
        let added = set(path, "[mine]\na = 1\n", &keys(), &value).unwrap() + "enabled = false\n";
        assert_eq!(unset(path, &added, &keys(), &value, None).unwrap(), "[mine]\na = 1\n");
    }

    #[test]
    fn a_file_that_does_not_parse_is_named_with_its_line() {
        let error = set(Path::new("c.toml"), "a = 1\nb =\n", &keys(), &json!({})).unwrap_err();
        assert!(error.detail.starts_with("c.toml:2: "), "{error}");
    }
}
