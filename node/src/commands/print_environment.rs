use axiowl_core::{
    Environment, Error, Reason, Result,
    os::{Process, terminal},
};

use crate::output::{Exit, Output};

/// Reports to the AxiOwl process that has started a shell to learn its variables.
pub(super) fn run(environment: &Environment, output: &Output) -> Result<Exit> {
    output.body(&terminal::report(&environment.variables)?).map(|()| Exit::Done)
}

/// Nobody sees what that shell prints, so an `axiowl inbox` in a start-up file would lose its mail there.
pub(super) fn refuse_in_start_up_file(environment: &Environment) -> Result<()> {
    let asker = environment.variable(terminal::ASKER_VARIABLE).and_then(|id| id.to_str()?.parse::<u32>().ok());
    if asker.is_some_and(|asker| Process::ancestors().any(|process| process.id == asker)) {
        return Err(Error::new(Reason::NotAllowed, "AxiOwl started this shell only to read its variables"));
    }
    Ok(())
}
