//! Parses the command in a request for approval. Codex gives it as one string of arguments, each quoted for a POSIX
//! shell.

use std::ffi::OsStr;

const SHELLS: [&str; 3] = ["bash", "sh", "zsh"];
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];

/// The `LINE` of `SHELL -c LINE`. The model chooses the shell's path, so only a system shell or the user's own is
/// trusted to be one.
pub(super) fn line_of(command: &str, users_shell: Option<&OsStr>) -> Option<String> {
    let [shell, option, line] = <[String; 3]>::try_from(arguments(command)?).ok()?;
    let (folder, name) = shell.rsplit_once('/')?;
    let is_genuine = SYSTEM_FOLDERS.contains(&folder) || users_shell == Some(shell.as_ref());
    (is_genuine && SHELLS.contains(&name) && ["-c", "-lc"].contains(&option.as_str())).then_some(line)
}

/// Splits a command into its unquoted arguments. `None` if a quote is left open or an escape is unknown.
fn arguments(command: &str) -> Option<Vec<String>> {
    let mut arguments = vec![];
    let mut current = String::new();
    let mut open_quote = None;
    let mut characters = command.chars();
    while let Some(character) = characters.next() {
        match (open_quote, character) {
            (None, ' ') => arguments.push(std::mem::take(&mut current)),
            (None, '\'' | '"') => open_quote = Some(character),
            (Some(quote), _) if quote == character => open_quote = None,
            (None | Some('"'), '\\') => current.push(characters.next().filter(|it| "\"'\\$`".contains(*it))?),
            _ => current.push(character),
        }
    }
    arguments.push(current);
    open_quote.is_none().then_some(arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_unquoted_only_from_a_real_shells_arguments() {
        let line = |command| line_of(command, Some("/nix/bin/zsh".as_ref()));
        assert_eq!(line("/nix/bin/zsh -c ls").unwrap(), "ls");
        assert_eq!(line(r#"/bin/bash -lc "echo 'a b' \"it's "'$X!"'"#).unwrap(), r#"echo 'a b' "it's $X!""#);
        for other in
            ["", "ls", "./bash -c ls", "/tmp/bash -c ls", "/bin/perl -c ls", "/bin/sh -c ls x", "/bin/sh -c 'ls"]
        {
            assert_eq!(line(other), None, "{other}");
        }
    }
}
