//! The `command` provider: runs a program with each message on its standard input. The exit code says whether the
//! program took the message.

use std::path::{Path, PathBuf};

use axiowl_core::{
    AgentName, Error, Reason, Result,
    os::Child,
    provider::{About, Delivery, Host, Provider, Undelivered},
    text,
};

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_AGAIN: i32 = 75;

pub(crate) struct Program;

impl Provider for Program {
    fn about(&self) -> &'static About {
        &About {
            id: "command",
            title: "Runs a program with each message on its standard input",
            short: "command",
            launcher: None,
            abilities: &[],
            session_variables: &[],
        }
    }

    fn has_turns(&self) -> bool {
        false
    }

    fn adopt(&self, host: &Host, _: &AgentName, session_id: Option<&str>) -> Result<String> {
        let program = session_id.ok_or_else(|| {
            Error::invalid("a command agent needs a program")
                .hint("pass --session PROGRAM, a path or a name on the PATH")
        })?;
        // The full path is stored, because a worker has another folder and PATH than this shell.
        let path =
            if program.contains(std::path::is_separator) { std::path::absolute(program)? } else { program.into() };
        Ok(find(host, &path)?.display().to_string())
    }

    fn deliver(&self, host: &Host, delivery: &Delivery) -> Result<(), Undelivered> {
        let program = find(host, Path::new(&delivery.chat.session_id))?;
        let name = program.display();
        host.acquire_slot()?;
        let mut command = host.command(&program);
        delivery.run_as_agent(&mut command);
        if let Some(cwd) = &delivery.chat.cwd {
            if !cwd.is_dir() {
                let gone = Error::new(Reason::StaleTarget, format!("its folder, {}, is gone", cwd.display()));
                return Err(gone.hint("make the folder again, or add the agent anew").into());
            }
            command.current_dir(cwd);
        }

        delivery.claim()?;
        let mut child = Child::spawn(&mut command).map_err(|error| {
            let cause = Error::new(Reason::ProviderUnavailable, format!("{name} could not be started: {error}"));
            Undelivered::Rejected(cause.hint("check its first line (#!), and that it has no CRLF line ends"))
        })?;
        // The program is running already, so a failure to record its process must not fail the message.
        delivery.runs_in(&child).ok();
        child.write(format!("{}\n", delivery.text));
        let Some(exit) = child.finish(delivery.accept_by) else {
            let overran =
                Error::new(Reason::Interrupted, format!("{name} was still running at its deadline, and was ended"));
            return Err(overran.hint("do long work in the background, or raise `limits.acceptance`").into());
        };

        let stderr = text::excerpt(child.stderr().lines().last().unwrap_or_default(), 300);
        let said = if stderr.is_empty() { stderr } else { format!(": {stderr}") };
        match exit.code() {
            Some(0) => {
                delivery.accepted("command");
                Ok(())
            }
            Some(TRY_AGAIN) => Err(Undelivered::Retry(Error::new(
                Reason::ProviderUnavailable,
                format!("{name} asked for a retry{said}"),
            ))),
            Some(code) => Err(Undelivered::Rejected(Error::new(
                Reason::ProviderRejected,
                format!("{name} exited with {code}{said}"),
            ))),
            // A signal ended the program, so nothing says whether it took the message.
            None => Err(Error::new(Reason::Interrupted, format!("{name} was ended ({exit})")).into()),
        }
    }
}

fn find(host: &Host, program: &Path) -> Result<PathBuf> {
    host.find(program).ok_or_else(|| {
        Error::new(Reason::ProviderUnavailable, format!("{} is not a program that can be run", program.display()))
            .hint("check the path and `chmod +x` it; a program takes no arguments, so put those in a script")
    })
}
