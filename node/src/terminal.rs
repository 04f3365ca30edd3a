//! Questions to the person at the terminal.

use std::io::{self, IsTerminal, Write};

use axiowl_relay::Terminal;

use crate::output::harmless;

struct Person;

/// The terminal to ask at. `None` in a script or an agent's shell, where nobody would answer.
pub(crate) fn person() -> Option<&'static dyn Terminal> {
    (io::stdin().is_terminal() && io::stderr().is_terminal()).then_some(&Person)
}

impl Terminal for Person {
    fn tell(&self, line: &str) {
        writeln!(io::stderr(), "{}", harmless(line)).ok();
    }

    fn ask(&self, prompt: &str, echo: bool) -> Option<String> {
        if !echo {
            return rpassword::prompt_password(harmless(prompt)).ok();
        }
        write!(io::stderr(), "{}", harmless(prompt)).ok()?;
        io::stdin().lines().next()?.ok()
    }
}
