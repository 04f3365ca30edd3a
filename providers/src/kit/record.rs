//! Finding what was said in a vendor's record of a chat.

use std::{ops::ControlFlow, path::PathBuf};

use axiowl_core::{
    Result,
    provider::{Reader, Said},
};
use jiff::Timestamp;
use serde_json::Value;

use super::lines;

/// Gives `reader` what `said` makes of each line of a transcript, from the last to the first.
pub(crate) fn read_back(transcript: Option<PathBuf>, said: fn(&str) -> Option<Said>, reader: Reader) -> Result<()> {
    let Some(path) = transcript else { return Ok(()) };
    Ok(lines::backwards(&path, |line| said(line).and_then(with_words).map_or(ControlFlow::Continue(()), &mut *reader))?)
}

/// Like `read_back`, for a transcript in which a special line separates one turn from the next. A prompt is marked as
/// `joined` if no such line stands between it and the prompt before.
pub(crate) fn read_back_by_turn(
    transcript: Option<PathBuf>,
    said: fn(&str) -> Option<Said>,
    is_turn_boundary: fn(&str) -> bool,
    reader: Reader,
) -> Result<()> {
    let Some(path) = transcript else { return Ok(()) };
    // Reading backwards, a prompt and the items before it are held until an earlier line shows whether it began a turn.
    let mut held: Vec<Said> = vec![];
    let mut release = |held: &mut Vec<Said>, has_joined: bool| {
        if let Some(Said::Prompt { joined, .. }) = held.first_mut() {
            *joined |= has_joined;
        }
        held.drain(..).try_for_each(&mut *reader)
    };
    let mut flow = ControlFlow::Continue(());
    lines::backwards(&path, |line| {
        let said = said(line).and_then(with_words);
        let is_prompt = matches!(said, Some(Said::Prompt { .. }));
        let is_boundary = is_turn_boundary(line);
        if is_prompt || is_boundary {
            flow = release(&mut held, !is_boundary);
        }
        held.extend(said);
        // With no prompt held, there is nothing to wait for.
        if flow.is_continue() && matches!(held.first(), Some(Said::Answer(_) | Said::Tool(_))) {
            flow = release(&mut held, false);
        }
        flow
    })?;
    if flow.is_continue() {
        _ = release(&mut held, false);
    }
    Ok(())
}

/// What stands for a prompt that is only a picture or a file. It must count, or its turn would not be private.
pub(crate) const NO_TEXT: &str = "[no text]";

/// Drops a blank answer, and gives a blank prompt some text.
fn with_words(said: Said) -> Option<Said> {
    match said {
        Said::Answer(text) if text.trim().is_empty() => None,
        Said::Prompt { text, at, joined } if text.trim().is_empty() => {
            Some(Said::Prompt { text: NO_TEXT.into(), at, joined })
        }
        said => Some(said),
    }
}

pub(crate) fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

#[test]
fn a_prompt_with_no_text_counts_and_such_an_answer_does_not() {
    let prompt = |text: &str| Said::Prompt { text: text.into(), at: None, joined: true };
    assert_eq!([prompt(" "), Said::Answer(" ".into())].map(with_words), [Some(prompt(NO_TEXT)), None]);
}
