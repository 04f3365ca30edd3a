//! Somewhere that we can start a command: a machine that we are logged in to, or a container.

use std::{
    fmt,
    io::{Read, Write},
    sync::mpsc,
    time::Duration,
};

use axiowl_core::{
    os::{Ending, Reaper},
    text::shell_word,
};

use crate::failure::DialError;

/// Where `axiowl` is looked for after the PATH, which under sshd lacks what a login profile adds.
const PLACES: &str = r#""$HOME/.local/bin/axiowl" "$HOME/.cargo/bin/axiowl" "$HOME/.nix-profile/bin/axiowl" /opt/homebrew/bin/axiowl /usr/local/bin/axiowl /home/linuxbrew/.linuxbrew/bin/axiowl"#;

pub(crate) trait Machine: fmt::Display + Send {
    /// The words must need no quotes, since a login shell of any kind may read them.
    fn start(&self, words: &[&str], patience: Duration) -> Result<Remote, DialError>;

    /// What a person would type before a command to run it there.
    fn by_hand(&self) -> String;

    /// Whether this node's own key got in, which can run only the relay.
    fn used_our_key(&self) -> bool {
        false
    }

    /// The failure, if a command's ending shows that the machine was never reached.
    fn was_not_reached(&self, _ending: &Ending) -> Option<DialError> {
        None
    }

    /// Runs POSIX shell. The script goes in on standard input, so the login shell sees only the word `sh`. A shell may
    /// read ahead, so nothing more may be written until the script has printed something.
    fn start_script(&self, script: &str, patience: Duration) -> Result<Remote, DialError> {
        let mut remote = self.start(&["sh"], patience)?;
        // If it is gone already, its ending says why.
        remote.stdin.write_all(format!("{{ {script}\nexit; }}\n").as_bytes()).and_then(|()| remote.stdin.flush()).ok();
        Ok(remote)
    }
}

/// A command's streams. Dropping `stdin` ends its input.
pub(crate) struct Remote {
    pub stdout: Box<dyn Read + Send>,
    pub stdin: Box<dyn Write + Send>,
    pub ending: mpsc::Receiver<Ending>,
    /// For a command that is reached through a program of this machine.
    pub reaper: Option<Reaper>,
}

/// Shell that leaves the path of `axiowl` in `$p`, or nothing. The place where it was last time comes first.
pub(crate) fn find_program(known: Option<&str>) -> String {
    let known = known.map(shell_word).unwrap_or_default();
    format!(
        r#"for p in {known} "$(command -v axiowl)" {PLACES} ""; do if [ -f "$p" ] && [ -x "$p" ]; then break; fi; done"#
    )
}

/// Shells say so with 127 or 126; cmd and PowerShell only in words.
pub(crate) fn is_not_found(ending: &Ending) -> bool {
    matches!(ending.code, Some(126 | 127 | 9009)) || ending.stderr.contains("not recognized")
}
