//! What must hold for a user's file of any content. A check panics or returns an error if it does not.

use std::path::Path;

use axiowl_core::{Result, provider::Step};
use serde_json::{Value, json};

use crate::{journal::FileRecord, json, toml};

fn keys(dotted: &str) -> Vec<String> {
    dotted.split('.').map(Into::into).collect()
}

fn server() -> Value {
    json!({"command": "C:\\a b\\é", "args": ["x"]})
}

pub fn json_file(bytes: &[u8]) -> Result<bool> {
    let steps = [
        Step::JsonEntry { path: "file".into(), keys: keys("servers.ours"), value: server() },
        Step::JsonItem { path: "file".into(), keys: keys("hooks.stop"), value: json!("ours") },
    ];
    let meaning = |text: &str| Ok(json::parse(Path::new("file"), text)?.to_serde_value().unwrap_or(json!({})));
    let is_in_place = |whole: &Value| {
        whole["servers"]["ours"] == server()
            && whole["hooks"]["stop"].as_array().is_some_and(|it| it.contains(&json!("ours")))
    };
    round_trip(bytes, &steps, meaning, is_in_place)
}

pub fn toml_file(bytes: &[u8]) -> Result<bool> {
    let steps = [Step::TomlEntry { path: "file".into(), keys: keys("servers.ours"), value: server() }];
    round_trip(bytes, &steps, |text| toml::meaning(Path::new("file"), text), |it| it["servers"]["ours"] == server())
}

/// Checks that a file is either refused with an error that names it, or can be installed into. Installing twice must
/// change nothing, and uninstalling must restore the original bytes, or the original meaning if the user has edited the
/// file in between. Returns whether the file was installed into.
fn round_trip(
    bytes: &[u8],
    steps: &[Step],
    meaning: impl Fn(&str) -> Result<Value>,
    is_in_place: impl Fn(&Value) -> bool,
) -> Result<bool> {
    let Ok(original) = str::from_utf8(bytes) else { return Ok(false) };
    let meaning = |text: Option<&str>| meaning(text.unwrap_or_default().trim_start_matches('\u{feff}'));
    let steps: Vec<_> = steps.iter().collect();
    let mut record = FileRecord::default();
    let installed = match record.bring_to("p", &steps, Some(original.into())) {
        Ok(installed) => installed,
        Err(error) => {
            assert!(error.detail.starts_with("file:"), "{error}");
            return Ok(false);
        }
    };
    assert!(is_in_place(&meaning(installed.as_deref())?), "{installed:?}");
    assert_eq!(record.bring_to("p", &steps, installed.clone())?, installed);
    assert_eq!(record.clone().bring_to("p", &[], installed.clone())?.as_deref(), Some(original));
    let after_an_edit = record.bring_to("p", &[], installed.map(|text| text + "\n"))?;
    assert_eq!(meaning(after_an_edit.as_deref())?, meaning(Some(original))?, "{after_an_edit:?}");
    Ok(true)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::subsequence, test_runner::RngSeed};

    use super::*;

    /// What may stand between two tokens.
    const GAP: &str = "(| |\n  |\n\t| // why\n|/\\* é \\*/){1,2}";

    fn enclosed(open: char, item: impl Strategy<Value = Vec<String>>, close: char) -> impl Strategy<Value = String> {
        (item, [GAP, GAP, GAP], ",?").prop_map(move |(items, [first, between, last], comma)| {
            let comma = if items.is_empty() { "" } else { &comma };
            format!("{open}{first}{}{comma}{last}{close}", items.join(&format!(",{between}")))
        })
    }

    fn object(members: Vec<(&'static str, BoxedStrategy<String>)>) -> BoxedStrategy<String> {
        let count = members.len();
        let members: Vec<_> = (members.into_iter())
            .map(|(key, value)| (GAP, value).prop_map(move |(gap, value)| format!("\"{key}\":{gap}{value}")))
            .collect();
        enclosed('{', members.prop_flat_map(move |all| subsequence(all, 0..=count)).prop_shuffle(), '}').boxed()
    }

    fn json_text() -> impl Strategy<Value = String> {
        let scalar = || r#"null|true|1\.50|-3e2|"ours"|"é\\n//""#.boxed();
        let list = || enclosed('[', vec(scalar(), 0..3), ']').boxed();
        let servers = object(vec![("ours", object(vec![("url", scalar())])), ("theirs", list())]);
        let hooks = object(vec![("stop", list()), ("start", list())]);
        (GAP, object(vec![("servers", servers), ("hooks", hooks), ("theme", scalar())]), GAP)
            .prop_map(|(before, whole, after)| before + &whole + &after)
    }

    fn toml_text() -> impl Strategy<Value = String> {
        let top =
            vec!["a = 1.50 # why", "b.c = 'é'", "# mine", "", "d = \"\"\"\n[servers.ours]\n\"\"\"", "e = 2026-01-02"];
        let servers =
            "|servers = \\{ x = 1 \\}|servers\\.x\\.y = 1|\\[servers\\]\nx = 1|# old\n\\[servers\\.ours\\]\nurl = 'x'";
        let tables = vec!["[[list]]\nx = [\n  1, # one\n]", "  [ z ]  # z", "# last"];
        (subsequence(top, 0..=6).prop_shuffle(), servers, subsequence(tables, 0..=3), "\n{0,2}")
            .prop_map(|(top, servers, tables, end)| [top, vec![&servers], tables].concat().join("\n") + &end)
    }

    fn as_saved(text: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
        ("\u{feff}?", text, "\r?\n").prop_map(|(mark, text, end)| mark + &text.replace('\n', &end))
    }

    #[test]
    fn a_displaced_number_comes_back_to_its_last_digit() {
        assert!(json_file(br#"{"servers": {"ours": {"timeout": 33.56E60}}}"#).unwrap());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn uninstall_gives_a_json_file_its_bytes_back(text in as_saved(json_text())) {
            prop_assert!(json_file(text.as_bytes())?);
        }

        #[test]
        fn uninstall_gives_a_toml_file_its_bytes_back(text in as_saved(toml_text())) {
            prop_assert!(toml_file(text.as_bytes())?);
        }
    }
}
