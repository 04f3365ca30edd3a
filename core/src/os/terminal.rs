//! The variables that a new terminal of this user would have.

use std::{collections::BTreeMap, ffi::OsString};

pub type Variables = BTreeMap<OsString, OsString>;

/// Holds the id of the process that is asking, for as long as the shell's start-up files run.
pub const ASKER_VARIABLE: &str = "AXIOWL_READING_ENVIRONMENT";
/// The hidden command by which the shell reports to us.
pub const REPORT_COMMAND: &str = "print-environment";
/// The prefix of the report's line, which tells it from whatever the shell's start-up files print.
const REPORT_MARK: &str = "axiowl-environment:";

pub struct Terminal {
    pub variables: Variables,
    /// Why some variables may be missing.
    pub trouble: Option<String>,
}

/// A terminal's variables on top of `base`. A program is looked for on the terminal's PATH, and then on that of `base`.
pub fn on_top_of(mut base: Variables, terminal: Variables) -> Variables {
    let paths = [&terminal, &base].into_iter().filter_map(|variables| super::look_up(variables, "PATH"));
    let path = std::env::join_paths(paths.flat_map(std::env::split_paths)).unwrap_or_default();
    base.extend(terminal);
    base.retain(|name, _| !name.eq_ignore_ascii_case("PATH"));
    base.insert("PATH".into(), path);
    base
}

/// What `axiowl print-environment` prints.
pub fn report(variables: &Variables) -> serde_json::Result<String> {
    Ok(format!("\n{REPORT_MARK}{}", serde_json::to_string(&Vec::from_iter(variables))?))
}

#[cfg(windows)]
pub fn ask(_home: &std::path::Path, _program: &std::path::Path, _timeout: std::time::Duration) -> Terminal {
    match super::platform::users_variables() {
        Ok(variables) => Terminal { variables, trouble: None },
        Err(error) => Terminal { variables: Variables::new(), trouble: Some(error.to_string()) },
    }
}

#[cfg(unix)]
pub use shell::ask;

#[cfg(unix)]
mod shell {
    use std::{
        ffi::OsString,
        path::{Path, PathBuf},
        process::Command,
        time::Duration,
    };

    use nix::unistd::{User, getuid};

    use super::{ASKER_VARIABLE, REPORT_COMMAND, REPORT_MARK, Terminal, Variables};
    use crate::os::{Child, Output, time};

    /// Paths reach the shell as variables, because every shell quotes in its own way.
    const PROGRAM_VARIABLE: &str = "AXIOWL_PROGRAM";
    const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
    /// Variables that are dropped from the report, because they describe the shell that we ran and not the user's
    /// settings.
    const SHELL_INTERNALS: [&str; 6] = [ASKER_VARIABLE, PROGRAM_VARIABLE, "PWD", "OLDPWD", "SHLVL", "_"];

    /// Runs a login shell, and an interactive one inside it, as a desktop does. Each reports, so that a `.bashrc` which
    /// hangs or starts another program does not cost the variables of `.profile`.
    pub fn ask(home: &Path, program: &Path, timeout: Duration) -> Terminal {
        let account = User::from_uid(getuid()).ok().flatten();
        let shell = account.as_ref().map(|it| it.shell.clone()).filter(|it| takes_commands(it));
        let shell = shell.unwrap_or_else(|| "/bin/sh".into());
        let mut variables = before_login(account.as_ref(), home, &shell);

        let report = format!("\"${PROGRAM_VARIABLE}\" {REPORT_COMMAND}");
        let mut command = Command::new(&shell);
        // The C shells take `-l` only by itself.
        command.args((!shell.to_string_lossy().ends_with("csh")).then_some("-l"));
        command.args(["-c", &format!("{report}; exec \"$SHELL\" -i -c '{report}'")]);
        command.env_clear().envs(&variables).current_dir(home);
        command.env(PROGRAM_VARIABLE, program).env(ASKER_VARIABLE, std::process::id().to_string());

        let trouble = read_reports(&mut command, timeout, &mut variables).err();
        variables.retain(|name, _| !SHELL_INTERNALS.iter().any(|own| name == own));
        Terminal { variables, trouble: trouble.map(|cause| format!("{} {cause}", shell.display())) }
    }

    fn takes_commands(shell: &Path) -> bool {
        shell.is_file() && !shell.ends_with("nologin") && !shell.ends_with("false")
    }

    /// What the system gives a session before any shell runs.
    fn before_login(account: Option<&User>, home: &Path, shell: &Path) -> Variables {
        let mut variables = Variables::new();
        let mut set = |name: &str, value: OsString| variables.insert(name.into(), value);
        set("PATH", SYSTEM_PATH.into());
        set("LANG", "C.UTF-8".into());
        set("TERM", "dumb".into());
        // If our home is not the account's, as in a test or a sandbox, we must not join the account's session.
        if let Some(account) = account.filter(|account| account.dir == home) {
            let files = ["/etc/environment", "/etc/default/locale"].map(fs_err::read_to_string);
            for (name, value) in files.iter().flatten().flat_map(|file| assignments(file)) {
                set(name, value.into());
            }
            // Programs find the keyring through these.
            let runtime = PathBuf::from(format!("/run/user/{}", account.uid));
            if runtime.join("bus").exists() {
                set("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/bus", runtime.display()).into());
            }
            if runtime.is_dir() {
                set("XDG_RUNTIME_DIR", runtime.into());
            }
        }
        if let Some(account) = account {
            set("USER", account.name.clone().into());
            set("LOGNAME", account.name.clone().into());
        }
        set("HOME", home.into());
        set("SHELL", shell.into());
        variables
    }

    /// The `NAME=value` lines of a file that PAM reads.
    fn assignments(file: &str) -> impl Iterator<Item = (&str, &str)> {
        let lines = file.lines().map(|line| line.trim().trim_start_matches("export "));
        let pairs = lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
        pairs.map(|(name, value)| (name, value.trim_matches(['"', '\''])))
    }

    /// Runs the shell, and leaves its last report in `variables`. An error says why fewer than two reports came.
    fn read_reports(command: &mut Command, timeout: Duration, variables: &mut Variables) -> Result<(), String> {
        let mut shell = Child::spawn_in_own_session(command).map_err(|error| format!("did not start: {error}"))?;
        shell.close_input();
        let deadline = time::deadline(timeout);
        let mut reports = 0;
        while reports < 2 {
            match shell.next(deadline) {
                Output::Line(line) => {
                    let report = line.strip_prefix(REPORT_MARK).map(serde_json::from_str::<Vec<_>>);
                    if let Some(Ok(report)) = report {
                        *variables = Variables::from_iter(report);
                        reports += 1;
                    }
                }
                Output::Exited(_) => return Err("ended before it had read all of its start-up files".into()),
                Output::TimedOut => return Err(format!("did not start within {}", time::span(timeout))),
            }
        }
        // Let the shell exit by itself. Killing it would also kill what its start-up files began in the background.
        shell.finish(deadline);
        Ok(())
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn a_pam_file_is_read_without_its_comments_and_quotes() {
            let file = "# A=1\r\nPATH=\"/a:/b\"\r\n\r\nexport https_proxy=http://p/?a=b\n";
            assert_eq!(Vec::from_iter(assignments(file)), [("PATH", "/a:/b"), ("https_proxy", "http://p/?a=b")]);
        }
    }
}
