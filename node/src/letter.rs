//! A whole message, as a person reads it.

use axiowl_core::{Kind, MOST_LISTED, Message, Received, Result, envelope};

use crate::{output::Output, words::age};

/// A function that prints messages one after the other. It fails if nobody reads the output, so that they stay unread.
pub(crate) fn printer(output: &Output) -> impl FnMut(Message) -> Result<()> {
    let mut separator = "";
    move |message| {
        if output.json {
            return output.object(&message).and_then(|()| output.was_shown());
        }
        output.text(&format!("{separator}{}", heading(&message)))?;
        separator = "\n";
        output.body(&body(&message))?;
        output.was_shown()
    }
}

/// The body, with each line quoted that could be mistaken for the heading of another message.
pub(crate) fn body(message: &Message) -> String {
    envelope::quote_lines(&message.body, could_pass_for_heading)
}

fn could_pass_for_heading(line: &str) -> bool {
    let words = line.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
    let is_from = words.starts_with("From ") && ["(verified)", "(claimed)"].iter().any(|word| line.contains(word));
    is_from || words.starts_with("Attached: ") || envelope::could_pass_for_ours(line)
}

pub(crate) fn heading(message: &Message) -> String {
    let via = message.via.as_ref().map(|hub| format!(" by way of {hub}")).unwrap_or_default();
    let answers = message.reply_to.map(|parent| format!(", in reply to {parent}")).unwrap_or_default();
    let manner = match message.kind {
        _ if message.captured => "\nCaptured: the last words of its turn".into(),
        Kind::Progress | Kind::Note => format!("\nKind: {}", message.kind),
        Kind::Request | Kind::Answer => String::new(),
    };
    let denied: String = message.denied.iter().map(|denial| format!("\nDenied: {denial}")).collect();
    let files: String = file_lines(message).iter().map(|line| format!("\n{line}")).collect();
    format!(
        "From {}{via} ({}), {}\nId {}{answers}{manner}{denied}{files}",
        message.from,
        message.identity,
        age(Some(message.sent_at)),
        message.id
    )
}

/// A line for each attachment, with its path if there is a copy on this node.
pub(crate) fn file_lines(message: &Message) -> Vec<String> {
    let line = |Received { file, path }: &Received| {
        let place = path.as_ref().map_or_else(|| file.name.to_string(), |path| path.display().to_string());
        format!("Attached: {place} ({} bytes)", file.size)
    };
    let files = &message.attachments;
    let id = message.id.short();
    let all = format!("Attached: {} files in all; `axiowl show {id} --json` lists them", files.len());
    files.iter().take(MOST_LISTED).map(line).chain((files.len() > MOST_LISTED).then_some(all)).collect()
}
