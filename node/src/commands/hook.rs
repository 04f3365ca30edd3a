//! `axiowl hook`: what a vendor's program runs at the events that `install` has registered.

use std::io::{self, Read};

use axiowl_core::{Node, Result};

use crate::output::{Exit, Output};

const LONGEST_INPUT: u64 = 64 << 20;

/// Answer a provider's hook; `axiowl install` sets these up
#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo '{}' | axiowl hook PROVIDER EVENT")]
pub(crate) struct Args {
    provider: String,
    event: String,
}

impl Args {
    /// Always succeeds, because a vendor may take a hook's failure as a reason to block its user's work.
    pub(crate) fn run(self, node: Result<Node>, output: &Output) -> Exit {
        let mut input = vec![];
        io::stdin().take(LONGEST_INPUT).read_to_end(&mut input).ok();
        let input = axiowl_core::text::decode(&input, "the hook's input")
            .ok()
            .and_then(|text| serde_json::from_str(&text).ok());
        if let Some(answer) =
            node.ok().and_then(|node| node.workers().hook(&self.provider, &self.event, &input.unwrap_or_default()))
        {
            output.text(&in_ascii(&answer.to_string())).ok();
        }
        Exit::Done
    }
}

/// The same JSON with all non-ASCII characters escaped. A vendor may decode the pipe by a code page, or decode each
/// read separately and so split a character.
fn in_ascii(json: &str) -> String {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escaped).collect()
}
