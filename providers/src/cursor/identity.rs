//! Which chat makes an MCP call. Cursor does not tell our server, but it gives a hook the chat and the arguments just
//! before the call. The hook leaves a note: an empty file named `DIGEST.CHAT`, after the arguments' digest and the
//! chat's id. The server then looks for the note with its own arguments' digest.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use axiowl_core::{
    Error, Reason, Result, os,
    provider::{Host, ToolCall},
    time,
};
use serde_json::{Map, Value, json};

use super::home;
use crate::kit::files;

/// How long a note stays valid, which must cover the time that a call waits for its user's approval.
const NOTE_LIFETIME: Duration = Duration::from_mins(10);

fn folder(host: &Host) -> PathBuf {
    home::notes(host, "calls")
}

fn digest(arguments: &Map<String, Value>) -> String {
    let mut written = json!(arguments.iter().collect::<BTreeMap<_, _>>()).to_string();
    // Windows PowerShell passes a hook its input through a code page, which garbles non-ASCII letters or turns them
    // into `?`.
    written.retain(|c| !cfg!(windows) || (c.is_ascii() && c != '?'));
    files::name_for(&written)
}

/// The path of the note for the call in a hook's input, if it is a call of one of our tools.
fn note(host: &Host, id: &str, input: &Value) -> Option<PathBuf> {
    input["tool_name"].as_str().filter(|tool| tool.contains("axiowl_"))?;
    let arguments = match &input["tool_input"] {
        Value::String(text) => serde_json::from_str(text).unwrap_or_default(),
        other => other.as_object().cloned().unwrap_or_default(),
    };
    Some(folder(host).join(format!("{}.{id}", digest(&arguments))))
}

pub(super) fn call_begins(host: &Host, id: &str, input: &Value) -> Result<()> {
    note(host, id, input).map_or(Ok(()), |path| Ok(os::overwrite(&path, b"")?))
}

/// Removes the call's note. A call that needed no sender has not used it up, and it would make the same call from
/// another chat ambiguous.
pub(super) fn call_ended(host: &Host, id: &str, input: &Value) {
    note(host, id, input).and_then(|path| fs_err::remove_file(path).ok());
}

/// Removes all of the chat's notes, since a call that its user denied has left one behind.
pub(super) fn turn_ended(host: &Host, id: &str) {
    for path in files::children(&folder(host)).iter().filter(|path| path.extension() == Some(id.as_ref())) {
        fs_err::remove_file(path).ok();
    }
}

pub(super) fn caller(host: &Host, call: ToolCall) -> Result<String> {
    let digest = digest(call.arguments);
    let mut matches = vec![];
    for path in files::children(&folder(host)) {
        if time::modified(&path).is_none_or(|noted| time::since(noted) > NOTE_LIFETIME) {
            fs_err::remove_file(path).ok();
        } else if path.file_stem() == Some(digest.as_ref()) {
            matches.push(path);
        }
    }
    let refusal = |cause: &str, hint: &str| Err(Error::new(Reason::UnknownSender, cause).hint(hint));
    match matches.as_slice() {
        [path] if fs_err::remove_file(path).is_ok() => {
            super::session_id(&path.extension().unwrap_or_default().to_string_lossy())
        }
        [_, _, ..] => refusal("two Cursor chats are making this same call", "call again in a moment"),
        _ => refusal(
            "AxiOwl's hook in Cursor did not vouch for this call",
            "call again; if that fails, ask your user to run `axiowl install` and start Cursor again",
        ),
    }
}

#[cfg(all(test, windows))]
mod tests {
    use super::*;

    #[test]
    fn a_body_that_a_code_page_garbled_still_matches_its_call() {
        let of = |body: &str| digest(&Map::from_iter([("body".into(), body.into())]));
        assert_eq!([of("cafÃ© au lait"), of("caf?? au lait")], [of("café au lait"), of("café au lait")]);
        assert_ne!(of("café noir"), of("café au lait"));
    }
}
