//! Which request a chat is working on: its job. A job begins with the turn for that request. If the chat sends requests
//! of its own meanwhile, the job goes on through the turns in which it gets their results.

use std::ops::ControlFlow;

use super::Mail;
use crate::{
    model::{Envelope, Kind, MessageId, Party, Phase, Result, envelope},
    provider::Said,
    store::{Db, Stored},
};

/// The request that a chat works on in a turn for this message.
pub(crate) fn job_of(db: &Db, message: &Envelope) -> Result<Option<MessageId>> {
    let parent = message.parent().map(|id| db.message(id)).transpose()?.flatten();
    let delegating = parent.filter(|own| own.envelope.from.is_same(&message.to)).and_then(|own| own.envelope.job);
    Ok(delegating.or((message.manner.kind == Kind::Request).then_some(message.id)))
}

/// Whether a request that the chat made for this job has no result yet, or one that the chat has yet to act on.
pub(crate) fn waits_on_own_request(db: &Db, job: MessageId) -> Result<bool> {
    for request in db.requests_for(job)?.into_iter().filter(|it| it.envelope.manner.kind == Kind::Request) {
        let children = db.children(request.id())?.into_iter().filter_map(|number| db.numbered(number).transpose());
        let is_result = |it: &Stored| it.envelope.is_own_notice() || it.envelope.answers(&request.envelope);
        let results: Vec<Stored> = children.collect::<Result<Vec<_>>>()?.into_iter().filter(is_result).collect();
        let will_get_none = request.life.status.captured.is_some() || request.envelope.manner.one_off;
        if (results.is_empty() && !will_get_none) || results.iter().any(|it| it.life.phase != Phase::Done) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Mail {
    /// The job of a local chat's current turn. `None` if the chat's user has typed a prompt in that turn.
    pub(super) fn current_job(&self, chat: &Party) -> Result<Option<MessageId>> {
        let Some(key) = chat.key.as_ref().filter(|_| !chat.is_mailbox()) else { return Ok(None) };
        let mut given = Vec::from_iter(self.directory.hosted_turn(key).and_then(|turn| turn.message));
        if given.is_empty()
            && let Some(row) = self.directory.local_row(chat)?
        {
            self.providers.read_back(&row, |said| match said {
                Said::Prompt { text, .. } if !envelope::is_mail(&text) => {
                    given.clear();
                    ControlFlow::Break(())
                }
                Said::Prompt { text, joined, .. } => {
                    given.splice(..0, envelope::carried(&text));
                    if joined { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                }
                _ => ControlFlow::Continue(()),
            });
        }
        let db = self.store.read()?;
        for message in given.into_iter().filter_map(|id| db.message(id).transpose()) {
            let message = message?.envelope;
            if let Some(job) = job_of(&db, &message)?.filter(|_| message.to.is_same(chat)) {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }
}
