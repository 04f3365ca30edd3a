//! Taking in what a peer sends: messages, cancellations, inquiries, results and acknowledgements.
//!
//! They are handled in the order in which they came, and all that came together share one commit.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::receive::KnownParties;
use super::{Addressee, Download, Parcel, Peers};
use crate::{
    directory::Caller,
    mail::{Mail, Prepared, cancelled},
    model::{
        Denial, Destination, Envelope, Error, Event, Kind, LONGEST_OUTPUT, Life, MessageId, NodeName, Phase, Reason,
        Report, Result, State, Status, text,
    },
    os::time,
    store::{Mark, Stored, Tx},
};

/// One thing that a peer has sent.
pub enum Inbound {
    Parcel(Box<Parcel>),
    /// A parcel that the peer will offer once we have its files.
    Proposal(Box<Parcel>),
    Cancel {
        id: MessageId,
        retry: u32,
    },
    /// The peer asks about a message that it gave us and has no outcome for. `revision` is the last that it has seen.
    Inquiry {
        id: MessageId,
        retry: u32,
        revision: u64,
    },
    Report(Report),
    Ack(Ack),
    /// A hub introduces the nodes that later parcels may come from.
    Routes(Vec<NodeName>),
}

/// Acknowledges a result, so that the node that sent it stops repeating it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ack {
    pub id: MessageId,
    pub revision: u64,
    /// If the result came from a store that was restored from a backup: the message's status on the acknowledging node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Status>,
}

/// What the session must do after one [`Inbound`] has been committed.
pub enum Taken {
    /// Send this result.
    Result(Report),
    /// The peer has reported on this message of ours. Send it the `Ack`, if there is one.
    Answered(MessageId, Option<Ack>),
    /// The peer's queue for this target is full, so the message waits here, with this status.
    Deferred(MessageId, Addressee, Status),
    /// Download the files of a proposed message, or send the peer the error.
    Files(MessageId, Result<Box<Download>>),
    Nothing,
}

/// What remains to be done for one [`Inbound`] inside the transaction.
enum Work {
    Store { to: Addressee, round: u32, message: Box<Prepared> },
    Done(Taken),
    Other(Inbound),
}

/// The receiving side of one session with a peer.
pub struct Intake {
    mail: Mail,
    caller: Caller,
    /// Whether a message that the peer refuses for a full queue can wait and be offered again. That needs a peer which
    /// then refuses the later messages for that queue too, so that their order is kept.
    can_defer: bool,
    /// Our targets whose queues were full, each with the sender's round in which that happened, and the refusal.
    full: HashMap<Addressee, (u32, Error)>,
}

impl Peers<'_> {
    pub fn intake(&self, caller: &Caller, can_defer: bool) -> Intake {
        Intake { mail: self.0.clone(), caller: caller.clone(), can_defer, full: HashMap::new() }
    }
}

impl Intake {
    /// Commits a batch, and returns what to do about each item. If one fails, its error is the last entry, the items
    /// after it are dropped, and this must not be called again.
    pub fn take(&mut self, batch: Vec<Inbound>) -> Vec<Result<Taken>> {
        // The configuration is read again for its limits. If it does not parse, as during an edit, the old one is used.
        let mail = self.mail.reopen().unwrap_or_else(|_| self.mail.clone());
        let mut work = vec![];
        let mut failure = None;
        let mut known = KnownParties::new();
        for inbound in batch {
            match self.prepare(&mail, inbound, &mut known) {
                Ok(prepared) => work.push(prepared),
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        let committed = mail
            .store
            .write(|tx| work.into_iter().map(|work| self.commit(&mail, tx, work)).collect::<Result<Vec<_>>>());
        match committed {
            Ok(taken) => taken.into_iter().map(Ok).chain(failure.map(Err)).collect(),
            Err(error) => vec![Err(error)],
        }
    }

    /// Does the part of the work that may be slow, and so must be outside the transaction.
    fn prepare(&self, mail: &Mail, inbound: Inbound, known: &mut KnownParties) -> Result<Work> {
        Ok(match inbound {
            Inbound::Parcel(parcel) => {
                let Parcel { id, retry, round, .. } = *parcel;
                let to = parcel.to.clone().canonical();
                match Peers(mail).prepare(&self.caller, *parcel, known) {
                    Ok(prepared) => Work::Store { to, round, message: prepared.into() },
                    Err(error) => Work::Done(refuse(id, retry, error)?),
                }
            }
            Inbound::Proposal(parcel) => match (parcel.id, Peers(mail).prepare(&self.caller, *parcel, known)) {
                (_, Err(ours)) if ours.reason == Reason::IoError => return Err(ours),
                (id, prepared) => {
                    let download = prepared.and_then(|message| Download::begin(mail, &self.caller.peer, &message));
                    Work::Done(Taken::Files(id, download.map(Box::new)))
                }
            },
            Inbound::Routes(routes) => {
                mail.directory.take_routes(&self.caller, &routes).ok();
                Work::Done(Taken::Nothing)
            }
            other => Work::Other(other),
        })
    }

    fn commit(&mut self, mail: &Mail, tx: &mut Tx, work: Work) -> Result<Taken> {
        match work {
            Work::Done(taken) => Ok(taken),
            Work::Store { to, round, message } => self.store(mail, tx, to, round, *message),
            Work::Other(Inbound::Cancel { id, retry }) => self.cancel(mail, tx, id, retry),
            Work::Other(Inbound::Inquiry { id, retry, revision }) => {
                let Some(mut stored) = self.message_from_peer(tx, id)?.filter(|it| it.life.retry >= retry) else {
                    let cause =
                        format!("{} took it, and no longer has it; its state was lost or restored", mail.root.name);
                    return Ok(no_longer_known(id, retry, &Error::new(Reason::Interrupted, cause)));
                };
                tx.apply(&mut stored, Event::Inquired { revision })?;
                report_in_order(tx, &stored)
            }
            Work::Other(Inbound::Ack(Ack { id, revision, outcome })) => {
                if let Some(mut stored) = self.message_from_peer(tx, id)? {
                    tx.apply(&mut stored, Event::Acknowledged { revision, outcome: outcome.map(sanitized) })?;
                }
                Ok(Taken::Nothing)
            }
            Work::Other(Inbound::Report(report)) => take_report(tx, &self.caller.peer, report, self.can_defer),
            Work::Other(Inbound::Parcel(_) | Inbound::Proposal(_) | Inbound::Routes(_)) => Ok(Taken::Nothing),
        }
    }

    /// The message, if it came from this peer. A peer must neither change nor learn of any other.
    fn message_from_peer(&self, tx: &Tx, id: MessageId) -> Result<Option<Stored>> {
        Ok(tx.message(id)?.filter(|it| it.envelope.came_from.as_ref() == Some(&self.caller.peer)))
    }

    fn cancel(&self, mail: &Mail, tx: &mut Tx, id: MessageId, retry: u32) -> Result<Taken> {
        let Some(mut stored) = self.message_from_peer(tx, id)? else {
            if let Err(damaged) = mail.store.check_not_damaged(id) {
                return Ok(no_longer_known(id, retry, &damaged));
            }
            // The message itself may still come over an abandoned connection, and must be refused then.
            tx.set_mark(Mark::Cancelled, self.caller.peer.as_str(), &format!("{id}.{retry}"), ())?;
            return refuse(id, retry, cancelled(&mail.root.name));
        };
        tx.retry(&mut stored, retry, time::DAY)?;
        if retry == stored.life.retry {
            tx.apply(&mut stored, Event::Cancelled(cancelled(&mail.root.name)))?;
        }
        report_in_order(tx, &stored)
    }

    fn store(&mut self, mail: &Mail, tx: &mut Tx, to: Addressee, round: u32, message: Prepared) -> Result<Taken> {
        let id = message.envelope.id;
        let retry = message.retry;
        let is_cancelled =
            tx.marked_at(Mark::Cancelled, self.caller.peer.as_str(), &format!("{id}.{retry}"))?.is_some();
        let full = self.full.get(&to).filter(|(refused_in, _)| round > 0 && *refused_in == round);
        let mut refusal =
            is_cancelled.then(|| cancelled(&mail.root.name)).or_else(|| full.map(|(_, refusal)| refusal.clone()));
        refusal = refusal.or(mail.check_quota(tx, &self.caller.peer, &message.files, 0).err());
        for file in &message.files {
            if refusal.is_none() && !tx.shares(&self.caller.peer, file)? {
                refusal =
                    Some(Error::invalid(format!("the content of `{}` has not come", file.name)).hint("try again"));
            }
        }
        // These refusals are for new messages only. A repeat gets the receipt of the stored message.
        let accepted = match refusal {
            Some(refusal) if tx.message(id)?.is_none() => Err(refusal),
            _ => mail.accept(tx, message),
        };
        if let Some(full) = accepted.as_ref().err().filter(|error| error.reason == Reason::QueueFull) {
            self.full.insert(to, (round, full.clone()));
        }
        accepted.map_or_else(|error| refuse(id, retry, error), |stored| report_in_order(tx, &stored))
    }
}

/// Answers with the message's state. A failure must not overtake a reply that has yet to leave, so it is then left to
/// the outbox, which keeps that order.
fn report_in_order(tx: &mut Tx, stored: &Stored) -> Result<Taken> {
    if stored.life.status.is_failure() {
        for number in tx.children(stored.id())? {
            if tx.numbered(number)?.is_some_and(|it| it.life.phase == Phase::Waiting && it.envelope.is_for_peer()) {
                return tx.owe_result(stored).map(|()| Taken::Nothing);
            }
        }
    }
    Ok(Taken::Result(stored.report()))
}

/// Refuses the peer's message. An I/O error is this node's fault and must not fail the message, so it ends the session.
fn refuse(id: MessageId, retry: u32, cause: Error) -> Result<Taken> {
    if cause.reason == Reason::IoError { Err(cause) } else { Ok(Taken::Result(Report::refusal(id, retry, &cause))) }
}

fn no_longer_known(id: MessageId, retry: u32, cause: &Error) -> Taken {
    Taken::Result(Report { status: Status::because(State::Unknown, cause), ..Report::refusal(id, retry, cause) })
}

/// A status that a peer has sent, with its texts cut to what a receipt may hold.
fn sanitized(status: Status) -> Status {
    Status {
        method: status.method.map(|method| text::excerpt(&method, 60)),
        detail: status.detail.map(|detail| text::excerpt(&detail, 2000)),
        captured: status.captured.map(|words| text::cut(words, LONGEST_OUTPUT)),
        unanswered: status.unanswered.map(|why| text::excerpt(&why, 2000)),
        denied: Denial::sanitized(&status.denied),
        ..status
    }
}

/// Records the peer's report on a message that we sent to it. A report on any other message is only acknowledged.
pub(super) fn take_report(tx: &mut Tx, peer: &NodeName, mut report: Report, can_defer: bool) -> Result<Taken> {
    let Report { id, revision, restored: is_restored, .. } = report;
    let mut outcome = None;
    if let Some(mut stored) = tx.message(id)?.filter(|it| it.envelope.queue == Destination::Peer(peer.clone())) {
        let is_current = report.retry == stored.life.retry;
        let status = sanitized(report.status);
        if can_defer && is_current && revision.is_none() && status.reason == Some(Reason::QueueFull) {
            let waiting = Status { reason: status.reason, detail: status.detail, ..Status::STORED };
            tx.apply(&mut stored, Event::Tried(waiting.clone()))?;
            return Ok(Taken::Deferred(id, Addressee::of(&stored.envelope.to, peer).canonical(), waiting));
        }
        let holder = status.held_by.clone().filter(|holder| stored.envelope.to.node.as_ref() == Some(holder));
        report.status = Status { held_by: holder.or_else(|| Some(peer.clone())), ..status };
        tx.apply(&mut stored, Event::Reported(report))?;
        resend_without_files(tx, &stored)?;
        outcome = (is_restored && is_current && !stored.life.is_provisional()).then_some(stored.life.status);
    }
    // The first revision needs no `Ack`: it answers a `deliver` frame, which we would send again had the answer been
    // lost.
    Ok(Taken::Answered(id, revision.filter(|revision| *revision > 1).map(|revision| Ack { id, revision, outcome })))
}

/// If a local chat's answer was refused for its files, queues its text again without them, so that the request still
/// ends.
fn resend_without_files(tx: &mut Tx, answer: &Stored) -> Result<()> {
    let envelope = &answer.envelope;
    let status = &answer.life.status;
    let id = answer.id().derived("without files");
    let is_from_local_chat = envelope.came_from.is_none() && !envelope.from.is_mailbox();
    let was_refused = status.state == State::Failed
        && matches!(status.reason, Some(Reason::TooLarge | Reason::IoError | Reason::Unsupported));
    if !(is_from_local_chat && was_refused && envelope.files > 0 && envelope.manner.kind == Kind::Answer)
        || tx.message(id)?.is_some()
    {
        return Ok(());
    }
    let words = tx.body(answer)?.unwrap_or_default();
    let why = status.detail.as_deref().unwrap_or_default();
    let body = format!("{words}\n\n(Its attachments were refused: {why})");
    let envelope = Envelope { id, files: 0, stored_at: time::now(), ..envelope.clone() };
    let life = Life::begin(&envelope, 0);
    tx.insert(envelope, &body, life, time::until(answer.expires_at)).map(drop)
}
