//! What a chat's owner sets for the turns that AxiOwl starts in it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Access, Error, Result, names::checked_text, text};

pub(crate) const MOST_ALLOWED: usize = 50;
const LONGEST_COMMAND: usize = 200;
const LONGEST_ROLE: usize = 200;

checked_text! {
    /// An entry of a chat's allow list: the words that a command must begin with, joined by single spaces. It holds
    /// only characters that have no special meaning to a shell or in a vendor's permission rules.
    AllowedCommand
}

impl FromStr for AllowedCommand {
    type Err = Error;

    fn from_str(command: &str) -> Result<Self> {
        let words: Vec<&str> = command.split(' ').filter(|word| !word.is_empty()).collect();
        let is_program = words.first().is_some_and(|first| !first.starts_with('-') && !first.contains('='));
        if is_program && command.len() <= LONGEST_COMMAND && words.iter().all(|word| is_plain(word)) {
            return Ok(Self(words.join(" ")));
        }
        Err(Error::invalid(format!("`{}` cannot be allowed", text::excerpt(command, 80))).hint(
            "give the words that the command begins with, such as `npm test`, with no quotes, wildcards or shell operators",
        ))
    }
}

fn is_plain(word: &str) -> bool {
    word.chars().all(|c| c.is_alphanumeric() || "-_./:=@+".contains(c))
}

impl AllowedCommand {
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split(' ')
    }

    /// Whether every command that `other` allows is allowed by this one.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let mut theirs = other.words();
        self.words().all(|word| theirs.next() == Some(word))
    }

    /// Whether a shell line does nothing but run commands that the list allows. To be safe, the line is split at every
    /// operator, even within quotes, and is refused if it has any substitution, redirection or escape.
    pub fn all_allow(list: &[Self], line: &str) -> bool {
        // `2>&1` is harmless only as a whole word. To zsh, `git 2>&1log push` is `git push` with output to `1log`.
        let ends_word = |rest: &str| rest.is_empty() || rest.starts_with([' ', ';', '&', '|']);
        if !line.split(" 2>&1").skip(1).all(ends_word) {
            return false;
        }
        let line = line.replace(" 2>&1", " ");
        let begins_with = |command: &str, allowed: &Self| {
            let mut words = command.split(' ').filter(|word| !word.is_empty());
            allowed.words().all(|word| words.next() == Some(word))
        };
        let mut commands = line.split([';', '&', '|']).filter(|command| !command.trim().is_empty()).peekable();
        !line.contains(|c: char| "`$()<>\\%^".contains(c) || c.is_control())
            && commands.peek().is_some()
            && commands.all(|command| list.iter().any(|allowed| begins_with(command, allowed)))
    }

    /// The entries that would allow a shell line: for each of its commands, the program and its subcommand, if any.
    pub(crate) fn suggestions_for(line: &str) -> Vec<Self> {
        let mut suggestions = vec![];
        for command in line.replace("&&", ";").split([';', '|', '\n']) {
            let mut words = command.split_whitespace();
            let Some(program) = words.next().filter(|program| *program != "cd") else { continue };
            let verb = words.next().filter(|word| !word.starts_with('-') && is_plain(word)).unwrap_or_default();
            suggestions.extend(format!("{program} {verb}").parse().ok().filter(|it| !suggestions.contains(it)));
        }
        suggestions
    }
}

checked_text! {
    /// What a chat is for, in one line. Others see it in the list of agents.
    Role
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(role: &str) -> Result<Self> {
        if role.chars().count() > LONGEST_ROLE || role.contains(text::is_unprintable) {
            return Err(Error::invalid(format!("`{}` is not a role", text::excerpt(role, 60)))
                .hint(format!("use up to {LONGEST_ROLE} printable characters on one line")));
        }
        Ok(Self(role.trim().into()))
    }
}

/// What becomes of an action that a chat's access does not cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approvals {
    #[default]
    Deny,
    /// The person on the node that created the chat decides.
    Ask,
}

/// A change of settings. What is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub access: Option<Access>,
    /// Commands to add to the allow list.
    pub allow: Vec<AllowedCommand>,
    /// Commands to remove from the allow list.
    pub revoke: Vec<AllowedCommand>,
    pub approvals: Option<Approvals>,
    /// The new role. An empty role removes the current one.
    pub role: Option<Role>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(command: &str) -> AllowedCommand {
        command.parse().unwrap()
    }

    #[test]
    fn only_plain_words_can_be_allowed() {
        assert_eq!(allowed("  npm   run test:unit ").as_str(), "npm run test:unit");
        for bad in ["", "*", "npm *", "a; b", "a && b", "$(x)", "a,b", "a\nb", "X=1 make", "--yolo", "git 'x'", "a)"] {
            assert!(bad.parse::<AllowedCommand>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_command_covers_only_those_that_begin_with_its_whole_words() {
        assert!(allowed("git").covers(&allowed("git commit")) && allowed("git").covers(&allowed("git")));
        assert!(!allowed("git").covers(&allowed("gitk")) && !allowed("git commit").covers(&allowed("git")));
    }

    #[test]
    fn a_line_is_allowed_only_if_each_of_its_commands_is() {
        let allows = |line: &str| AllowedCommand::all_allow(&["npm test", "git commit"].map(allowed), line);
        assert!(["npm test", "npm  test -- -u 2>&1", "npm test && git commit -m 'a b'"].into_iter().all(allows));
        for line in ["", "npm", "npm tests", "npm test; rm x", "npm test & rm x", "npm test\nrm x", "npm test $(rm x)"]
        {
            assert!(!allows(line), "{line}");
        }
        assert!(!["npm test > ~/x", "npm test `x`", "X=1 npm test", "npm test | sh"].into_iter().any(allows));
    }

    #[test]
    fn a_redirection_of_errors_is_allowed_only_as_a_whole_word() {
        let allows = |line: &str| AllowedCommand::all_allow(&["npm test", "git commit"].map(allowed), line);
        assert!(["npm test 2>&1 -u", "npm test 2>&1; git commit", "npm test 2>&1|npm test"].into_iter().all(allows));
        assert!(!["git 2>&1commit push", "npm test 2>&1.log", "npm test 2>&12"].into_iter().any(allows));
    }

    #[test]
    fn each_command_of_a_line_gets_a_suggestion() {
        let line = "cd api && npm test 2>&1 | tail -n 3; git commit -m 'x y'";
        assert_eq!(AllowedCommand::suggestions_for(line), ["npm test", "tail", "git commit"].map(allowed));
    }
}
