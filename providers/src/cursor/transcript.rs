//! A CLI chat's readable record: `projects/<workspace>/agent-transcripts/<id>/<id>.jsonl`.

use std::path::PathBuf;

use axiowl_core::{
    MessageId, Result, envelope,
    provider::{Host, Reader, Said},
    time,
};
use serde_json::Value;

use super::{home, seen::Seen};
use crate::kit::{self, lines};

/// Cursor ends a step's text with this in place of the model's reasoning. A step that said nothing has only this.
const HIDDEN_THOUGHTS: &str = "[REDACTED]";

/// The chat's transcripts: one for each workspace that it has run in.
pub(super) fn paths(host: &Host, id: &str) -> Vec<PathBuf> {
    let inside = format!("agent-transcripts/{id}/{id}.jsonl");
    home::projects(host).iter().map(|project| project.join(&inside)).filter(|path| path.is_file()).collect()
}

pub(super) fn has_message(host: &Host, id: &str, message: MessageId) -> Result<bool> {
    let is_it = |said: &Said| matches!(said, Said::Prompt { text, .. } if envelope::carries(text, message));
    for path in paths(host, id) {
        if lines::latest(&path, |line| said(line).filter(is_it))?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn read_back(host: &Host, id: &str, reader: Reader) -> Result<()> {
    // The transcript has no times. Only the latest prompt gets one, which our hook recorded.
    let mut latest = Seen::load(host, id).prompted_at;
    kit::read_back(paths(host, id).into_iter().max_by_key(|path| time::modified(path)), said, &mut |said| match said {
        Said::Prompt { text, joined, .. } => reader(Said::Prompt { text, at: latest.take(), joined }),
        answer => reader(answer),
    })
}

fn said(line: &str) -> Option<Said> {
    let record: Value = serde_json::from_str(line).ok()?;
    let text: String = record["message"]["content"].as_array()?.iter().filter_map(|it| it["text"].as_str()).collect();
    match record["role"].as_str()? {
        "assistant" => Some(Said::Answer(text.strip_suffix(HIDDEN_THOUGHTS).unwrap_or(&text).trim_end().into())),
        "user" if !text.trim().is_empty() => {
            let query = text.split_once("<user_query>").and_then(|(_, rest)| rest.rsplit_once("</user_query>"));
            Some(Said::Prompt { text: query.map_or(&*text, |(query, _)| query).trim().into(), at: None, joined: false })
        }
        _ => None,
    }
}
