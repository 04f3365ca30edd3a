//! A terminal window, as a user would have it: a tmux server of its own, on a socket in the scratch home.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{Machine, Run, machine::signal, new_id, real_program, until};

pub(crate) struct Window<'a> {
    machine: &'a Machine,
    socket: PathBuf,
    /// Whether `write` pastes, or types.
    pub pastes: bool,
}

impl<'a> Window<'a> {
    pub(crate) fn open(machine: &'a Machine, folder: &Path, command: &[&str]) -> Self {
        Self::sized(machine, folder, ["160", "100"], command)
    }

    /// 80 by 24, in the home.
    pub(crate) fn small(machine: &'a Machine, command: &[&str]) -> Self {
        Self::sized(machine, &machine.home, ["80", "24"], command)
    }

    pub(crate) fn is_coloured(&self) -> bool {
        self.tmux(&["capture-pane", "-p", "-e"]).stdout.contains('\x1b')
    }

    fn sized(machine: &'a Machine, folder: &Path, [width, height]: [&str; 2], command: &[&str]) -> Self {
        let window = Self { machine, socket: machine.home.join(format!("tmux-{}", &new_id()[..8])), pastes: true };
        let start = ["new-session", "-d", "-x", width, "-y", height, "-c", folder.to_str().unwrap()];
        window.tmux(&[&start, command].concat()).ok();
        window
    }

    fn tmux(&self, arguments: &[&str]) -> Run {
        let mut command = self.machine.command(real_program("tmux"));
        Run::of(command.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).args(arguments), b"")
    }

    pub(crate) fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"]).stdout
    }

    #[track_caller]
    pub(crate) fn shows(&self, words: &str) {
        until(&format!("the window shows `{words}`"), || self.screen().contains(words));
    }

    /// Puts text into the input line. It is pasted, since programs take fast typing, and the Enter after it, for a paste.
    #[track_caller]
    pub(crate) fn write(&self, text: &str) {
        if self.pastes {
            self.tmux(&["set-buffer", "--", text, ";", "paste-buffer", "-p"]).ok();
        } else {
            // A key that inserts nothing ends the burst.
            self.tmux(&["send-keys", "-l", "--", text, ";", "send-keys", "End"]).ok();
        }
        // A long text is wrapped, or folded into a label.
        let unwrapped = |text: &str| String::from_iter(text.split_whitespace());
        until(&format!("the window shows `{text}`"), || {
            let screen = self.screen();
            unwrapped(&screen).contains(&unwrapped(text)) || screen.contains("[Pasted text")
        });
    }

    /// Kills the window's program and those that it has started in its process group, so that none says goodbye.
    pub(crate) fn kill(&self) {
        let leader = self.tmux(&["display-message", "-p", "#{pane_pid}"]).ok().stdout;
        signal("KILL", &["--".into(), format!("-{}", leader.trim())]);
    }

    /// A key, by tmux's name for it.
    pub(crate) fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]).ok();
    }

    #[track_caller]
    pub(crate) fn submit(&self, text: &str) {
        self.write(text);
        if self.pastes {
            return self.press("Enter");
        }
        // On busy processors, a window that is typed into now and then misses the key. Its user would press it again.
        let typed = self.screen();
        let mut pressed_at: Option<Instant> = None;
        until("the window takes the Enter", || {
            let has_reacted = pressed_at.is_some() && self.screen() != typed;
            if !has_reacted && pressed_at.is_none_or(|at| at.elapsed() > Duration::from_secs(5)) {
                self.press("Enter");
                pressed_at = Some(Instant::now());
            }
            has_reacted
        });
    }
}

/// Closes the window, as its user might.
impl Drop for Window<'_> {
    #[expect(clippy::print_stderr, reason = "only the screen explains a failure in a window")]
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The window showed:\n{}", self.screen().trim_end());
        }
        self.tmux(&["kill-server"]);
    }
}
