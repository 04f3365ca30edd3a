//! The hidden command by which a shell that AxiOwl has started reports its environment variables.

use axiowl_core::{
    Environment, Error, Reason, Result,
    os::{Process, terminal},
};

use crate::output::{Exit, Output};

/// Prints the variables for the AxiOwl process that started this shell.
pub(super) fn run(environment: &Environment, output: &Output) -> Result<Exit> {
    output.body(&terminal::report(&environment.variables)?).map(|()| Exit::Done)
}

/// Refuses a command that a start-up file runs in such a shell. Nobody sees that shell's output, so `axiowl inbox`
/// there would mark mail as read that nobody has seen.
pub(super) fn refuse_in_start_up_file(environment: &Environment) -> Result<()> {
    let asker = environment.variable(terminal::ASKER_VARIABLE).and_then(|id| id.to_str()?.parse::<u32>().ok());
    if asker.is_some_and(|asker| Process::ancestors().any(|process| process.id == asker)) {
        return Err(Error::new(Reason::NotAllowed, "AxiOwl started this shell only to read its variables"));
    }
    Ok(())
}
