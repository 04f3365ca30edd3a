//! The end of a turn. Each request in it ends in an answer, in the turn's last words or in a notice, unless the chat
//! waits on a request of its own.

use std::cell::RefCell;

use super::capture::last_words;
use crate::{
    directory::AgentRow,
    mail::{Enclosure, Mail, Prepared, job_of, waits_on_own_request, without_changes},
    model::{
        Chain, Claim, Envelope, Event, Identity, Kind, MOST_DENIALS, Manner, MessageId, Party, Phase, Result, State,
        Status, Turn,
    },
    os::time,
    store::{Stored, Tx},
};

/// How a turn has ended, for the messages that were in it.
pub(super) struct Ending<'a> {
    mail: &'a Mail,
    row: &'a AgentRow,
    claim: Claim,
    status: Status,
    /// The messages of the turn. Each has the turn's last words if it is part of a job whose sender may read them.
    messages: Vec<(MessageId, Option<String>)>,
    /// What the chat has changed in its workspace, for the sender of the first job.
    changes: RefCell<Option<(Party, Result<Enclosure>)>>,
}

/// `None` if the chat has no workspace, or has changed nothing.
fn unsent_changes(mail: &Mail, row: &AgentRow, reader: &Party) -> Result<Option<Enclosure>> {
    let unsent = mail.stage_unsent(&row.key(), reader)?.filter(|(staging, _)| !staging.files.is_empty());
    unsent.map(|(staging, changes)| Ok(Enclosure { files: staging.seal()?, changes: Some(changes) })).transpose()
}

/// Who gave the job that a message is part of.
fn job_sender(mail: &Mail, message: MessageId) -> Option<Party> {
    let db = mail.store.read().ok()?;
    let job = job_of(&db, &db.known(message).ok()?.envelope).ok()??;
    Some(db.known(job).ok()?.envelope.from)
}

impl<'a> Ending<'a> {
    /// Reads the turn's last words from the chat's record, so it must not be called in a transaction. `is_hosted` says
    /// that we started the chat's program for the first of the messages.
    pub(super) fn read(
        mail: &'a Mail,
        row: &'a AgentRow,
        messages: &[Stored],
        claim: Claim,
        status: Status,
        is_hosted: bool,
    ) -> Self {
        let is_in_job = |message: &Envelope| {
            message.needs_result() || mail.store.read().and_then(|db| job_of(&db, message)).is_ok_and(|it| it.is_some())
        };
        let words = |(index, stored): (usize, &Stored)| {
            let is_wanted = status.turn == Some(Turn::Ended) && is_in_job(&stored.envelope);
            (stored.id(), is_wanted.then(|| last_words(mail, &stored.envelope, row, is_hosted && index == 0)).flatten())
        };
        let messages: Vec<_> = messages.iter().enumerate().map(words).collect();
        let reader = messages.iter().find(|(_, words)| words.is_some()).and_then(|(id, _)| job_sender(mail, *id));
        let changes = reader.and_then(|reader| {
            let changes = unsent_changes(mail, row, &reader).transpose()?;
            Some((reader, changes))
        });
        Self { messages, mail, row, claim, status, changes: changes.into() }
    }

    /// Settles the turn's messages, and then the earlier jobs that were waiting on them.
    pub(super) fn commit(&self, tx: &mut Tx) -> Result<()> {
        let mut requests = vec![];
        // Requests are concluded last. One of them may be waiting on a result that came in this turn, and must see that
        // result as settled.
        for (id, words) in &self.messages {
            self.mail.withdraw_approvals(tx, *id)?;
            let mut stored = tx.known(*id)?;
            if stored.envelope.needs_result() && stored.life.claim.as_ref() == Some(&self.claim) {
                requests.push((*id, words));
            } else {
                tx.apply(&mut stored, Event::Settled(Some(self.claim.clone()), self.status.clone()))?;
            }
        }
        for (id, words) in requests {
            let job = tx.known(id)?;
            self.conclude(tx, job, self.status.clone(), words.as_deref())?;
        }
        if self.status.turn.is_none() {
            return Ok(());
        }
        for (id, words) in &self.messages {
            // A note or a progress report only rides along, so its turn may be about something else.
            let message = tx.known(*id)?.envelope;
            let job = job_of(tx, &message)?.filter(|job| job != id && message.manner.kind.wakes());
            let job = job.map(|job| tx.message(job)).transpose()?.flatten();
            if let Some(job) = job.filter(|job| job.life.phase == Phase::Delegated) {
                let Status { method, mut denied, .. } = job.life.status.clone();
                denied.extend(self.status.denied.iter().filter(|it| !job.life.status.denied.contains(it)).cloned());
                denied.truncate(MOST_DENIALS);
                self.conclude(tx, job, Status { method, denied, ..self.status.clone() }, words.as_deref())?;
            }
        }
        Ok(())
    }

    /// Settles a request whose turn has ended, sending the last words back if the chat gave no answer. If the chat is
    /// waiting on a request of its own, the job stays open instead.
    fn conclude(&self, tx: &mut Tx, mut job: Stored, mut status: Status, words: Option<&str>) -> Result<()> {
        let claim = job.life.claim.clone();
        let request = &job.envelope;
        let has_ended_well = status.state == State::AcceptedByProvider && status.turn == Some(Turn::Ended);
        if !has_ended_well || tx.answer_to(request)?.is_some() {
            return tx.apply(&mut job, Event::Settled(claim, status));
        }
        let take_changes =
            || self.changes.borrow_mut().take_if(|(reader, _)| reader.is_same(&request.from)).map(|(_, it)| it);
        if request.manner.is_unmarked {
            status.captured = words.map(Into::into);
        } else if waits_on_own_request(tx, job.id())? {
            job.expires_at = time::after(time::now(), self.mail.root.limits().expiry);
            return tx.apply(&mut job, Event::Delegated(claim, status));
        } else if let Some(words) = words.filter(|words| !words.trim().is_empty()) {
            status.unanswered = self.send_back(tx, &job, &status, words, take_changes())?;
        } else if let Some(changes) = words.and_then(|_| take_changes()) {
            status.unanswered = self.send_back(tx, &job, &status, "(Its turn ended without a word.)", Some(changes))?;
        } else {
            status.captured = words.map(|_| String::new());
            status.unanswered = Some(match words {
                Some(_) => "its turn ended without a word".into(),
                None => {
                    "the chat sent no answer, and its words stay private, since the turn was someone else's too".into()
                }
            });
        }
        tx.apply(&mut job, Event::Settled(claim, status))
    }

    /// Stores the words as the job's answer. Returns why not, if there is no way back to its sender.
    fn send_back(
        &self,
        tx: &mut Tx,
        job: &Stored,
        status: &Status,
        words: &str,
        changes: Option<Result<Enclosure>>,
    ) -> Result<Option<String>> {
        let request = &job.envelope;
        let id = job.id().derived(&format!("result {}", job.life.retry));
        let queue = match self.mail.directory.route(&request.from) {
            Ok(queue) => queue,
            Err(error) => return Ok(Some(error.detail)),
        };
        let mut envelope = Envelope {
            identity: Identity::Verified,
            reply_to: Some(request.id),
            chain: request.chain.clone().map(Chain::longer),
            manner: Manner { kind: Kind::Answer, captured: true, denied: status.denied.clone(), ..Manner::default() },
            ..Envelope::plain(id, self.row.party(|_| false), request.from.clone(), queue, time::now())
        };
        envelope.reserved_by = self.mail.reserving_question(&envelope).filter(|_| !envelope.is_for_peer());
        let ttl = self.mail.root.limits().ttl_of(&envelope);
        let (body, enclosure) = match changes.filter(|_| self.mail.takes_files(&envelope.queue)).transpose() {
            Ok(enclosure) => (words.into(), enclosure),
            Err(why) => (without_changes(words, &why), None),
        };
        if tx.message(id)?.is_none() {
            let files = enclosure.as_ref().map(|it| it.files.files()).unwrap_or_default();
            self.mail.store_new(tx, Prepared { envelope, body, files, ttl, retry: 0 })?;
            if let Some(enclosure) = &enclosure {
                enclosure.keep(tx, id)?;
            }
        }
        Ok(None)
    }
}
