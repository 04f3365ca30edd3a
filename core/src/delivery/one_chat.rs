//! Looking at the one chat that a message is for, and at no other.

use crate::{
    directory::AgentRow,
    mail::Mail,
    model::{Party, Presence},
    os::Signs,
};

/// Where a change to a local chat shows: in its row, in a turn that we host there, and wherever its provider says.
pub(crate) fn signs_of(mail: &Mail, chat: &Party) -> Signs {
    let row = mail.directory.local_row(chat).ok().flatten();
    let of_provider = row.as_ref().and_then(|row| {
        let provider = mail.providers.get(&row.provider).ok()?;
        Some(provider.signs(&mail.providers.host_of(provider, row), &row.chat()))
    });
    let turn = row.and_then(|row| mail.directory.hosted_turn(&row.key()));
    of_provider
        .unwrap_or_default()
        .with_paths([mail.directory.agents_file()])
        .with_processes(turn.map(|it| it.process.id))
}

pub(crate) fn presence_of(mail: &Mail, row: &AgentRow) -> Presence {
    let hosted = mail.directory.hosted_turn(&row.key()).map(|_| Presence::Busy);
    let of_provider = || {
        let provider = mail.providers.get(&row.provider).ok()?;
        provider.presence(&mail.providers.host_of(provider, row), &row.chat())
    };
    hosted.or_else(of_provider).unwrap_or(Presence::Closed)
}
