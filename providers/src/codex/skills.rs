//! Keeps a message from loading a skill. Codex loads one for `$name` anywhere in a prompt, even after a backslash.

use std::path::Path;

use serde_json::json;

use super::server::{Failure, Server};

/// An invisible character. After a `$`, it keeps Codex from recognising the name that follows.
const WORD_JOINER: char = '\u{2060}';

/// Escapes the mentions of skills in `text`. Only real skills are escaped, so that `$HOME` and `$1` arrive as they were
/// sent.
pub(super) fn escape_mentions(server: &mut Server, cwd: &Path, text: &str) -> Result<String, Failure> {
    if !text.contains('$') {
        return Ok(text.into());
    }
    let listing = server.call("skills/list", json!({"cwds": [cwd.to_string_lossy()]}))?;
    let skills = listing["data"][0]["skills"].as_array().into_iter().flatten();
    Ok(break_mentions(text, &skills.filter_map(|skill| skill["name"].as_str()).collect::<Vec<_>>()))
}

fn break_mentions(text: &str, skills: &[&str]) -> String {
    let mut pieces = text.split('$');
    let mut escaped = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let after_name = piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-:".contains(c));
        let name = piece.strip_suffix(after_name).unwrap_or_default();
        let is_mention = skills.contains(&name) || (escaped.ends_with('[') && links_to_a_skill(after_name));
        escaped.push('$');
        escaped.extend(is_mention.then_some(WORD_JOINER));
        escaped.push_str(piece);
    }
    escaped
}

/// Whether the text after `[$name` completes a link to a skill. `[$anything](path/SKILL.md)` loads the skill at that
/// path.
fn links_to_a_skill(after_name: &str) -> bool {
    let target = after_name.strip_prefix(']').and_then(|rest| rest.trim_start().strip_prefix('('));
    target.and_then(|target| target.split(')').next()).is_some_and(|path| path.contains("SKILL.md"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_skills_are_broken() {
        let escaped = |text| break_mentions(text, &["deploy", "kit:lint"]).replace(WORD_JOINER, "|");
        assert_eq!(escaped(r"$deploy, a\$deploy. $kit:lint"), r"$|deploy, a\$|deploy. $|kit:lint");
        assert_eq!(escaped("[$x] ( /a/SKILL.md )"), "[$|x] ( /a/SKILL.md )");
        for text in ["$HOME $1 $$ $é $", "$deploy-now $Deploy deploy", "[$x](y) SKILL.md"] {
            assert_eq!(escaped(text), text);
        }
    }
}
