//! What a peer says about messages. It is taken in the order in which it came, with one commit for all that has come.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::receive::KnownParties;
use super::{Addressee, Download, Parcel, Peers};
use crate::{
    directory::Caller,
    mail::{Mail, Prepared, cancelled},
    model::{
        Denial, Destination, Envelope, Error, Event, Kind, LONGEST_OUTPUT, Life, MessageId, NodeName, Reason, Report,
        Result, State, Status, text,
    },
    os::time,
    store::{Mark, Stored, Tx},
};

pub enum Inbound {
    Parcel(Box<Parcel>),
    /// A parcel that the peer will offer once we have its files.
    Proposal(Box<Parcel>),
    Cancel {
        id: MessageId,
        retry: u32,
    },
    /// The peer gave us this message, has seen this revision of its receipt, and has no outcome.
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ack {
    pub id: MessageId,
    pub revision: u64,
    /// For a result from a backup: how the message stands at its origin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Status>,
}

/// What the session must do about one thing that has been committed.
pub enum Taken {
    /// Send this result.
    Result(Report),
    /// The peer has answered this message. Send it the `Ack`, if there is one.
    Answered(MessageId, Option<Ack>),
    /// The peer's queue for this target is full, so the message waits here, with this status.
    Deferred(MessageId, Addressee, Status),
    /// Take the files of a proposed message, or say why not.
    Files(MessageId, Result<Box<Download>>),
    Nothing,
}

enum Work {
    Store(Addressee, u32, Box<Prepared>),
    Done(Taken),
    Other(Inbound),
}

pub struct Intake {
    mail: Mail,
    caller: Caller,
    /// The peer keeps the order of the messages that its full queues refuse.
    can_defer: bool,
    /// The targets whose queues were full, each with the sender's round and the refusal.
    full: HashMap<Addressee, (u32, Error)>,
}

impl Peers<'_> {
    pub fn intake(&self, caller: &Caller, can_defer: bool) -> Intake {
        Intake { mail: self.0.clone(), caller: caller.clone(), can_defer, full: HashMap::new() }
    }
}

impl Intake {
    /// An error comes last, after all that was committed before it. Nothing further may be taken then.
    pub fn take(&mut self, batch: Vec<Inbound>) -> Vec<Result<Taken>> {
        // The limits may have changed. While the configuration is being edited, the old ones hold.
        let mail = self.mail.reopen().unwrap_or_else(|_| self.mail.clone());
        let (mut work, mut failure, mut known) = (vec![], None, KnownParties::new());
        for inbound in batch {
            match self.prepare(&mail, inbound, &mut known) {
                Ok(prepared) => work.push(prepared),
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        match mail
            .store
            .write(|tx| work.into_iter().map(|work| self.commit(&mail, tx, work)).collect::<Result<Vec<_>>>())
        {
            Ok(taken) => taken.into_iter().map(Ok).chain(failure.map(Err)).collect(),
            Err(error) => vec![Err(error)],
        }
    }

    fn prepare(&self, mail: &Mail, inbound: Inbound, known: &mut KnownParties) -> Result<Work> {
        Ok(match inbound {
            Inbound::Parcel(parcel) => {
                let (id, retry, to, round) = (parcel.id, parcel.retry, parcel.to.clone().bound(), parcel.round);
                match Peers(mail).prepare(&self.caller, *parcel, known) {
                    Ok(prepared) => Work::Store(to, round, prepared.into()),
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
        let peer = self.caller.peer.clone();
        // To any other peer, a message does not exist.
        let theirs =
            |tx: &Tx, id| Ok::<_, Error>(tx.message(id)?.filter(|it| it.envelope.came_from.as_ref() == Some(&peer)));
        match work {
            Work::Done(taken) => Ok(taken),
            Work::Store(to, round, message) => self.store(mail, tx, to, round, *message),
            Work::Other(Inbound::Cancel { id, retry }) => {
                let Some(mut stored) = theirs(tx, id)? else {
                    if let Err(damaged) = mail.store.check_not_damaged(id) {
                        return Ok(no_longer_known(id, retry, &damaged));
                    }
                    // The message itself may still come, over a connection that was given up.
                    tx.set_mark(Mark::Cancelled, peer.as_str(), &format!("{id}.{retry}"), ())?;
                    return refuse(id, retry, cancelled(&mail.root.name));
                };
                tx.retry(&mut stored, retry, time::DAY)?;
                if retry == stored.life.retry {
                    tx.apply(&mut stored, Event::Cancelled(cancelled(&mail.root.name)))?;
                }
                Ok(Taken::Result(stored.report()))
            }
            Work::Other(Inbound::Inquiry { id, retry, revision }) => {
                match theirs(tx, id)?.filter(|it| it.life.retry >= retry) {
                    Some(mut stored) => {
                        tx.apply(&mut stored, Event::Inquired { revision }).map(|()| Taken::Result(stored.report()))
                    }
                    None => {
                        let cause =
                            format!("{} took it, and no longer has it; its state was lost or restored", mail.root.name);
                        Ok(no_longer_known(id, retry, &Error::new(Reason::Interrupted, cause)))
                    }
                }
            }
            Work::Other(Inbound::Ack(Ack { id, revision, outcome })) => {
                let event = Event::Acknowledged { revision, outcome: outcome.map(harmless) };
                theirs(tx, id)?.map_or(Ok(()), |mut stored| tx.apply(&mut stored, event)).map(|()| Taken::Nothing)
            }
            Work::Other(Inbound::Report(report)) => take_report(tx, &peer, report, self.can_defer),
            Work::Other(Inbound::Parcel(_) | Inbound::Proposal(_) | Inbound::Routes(_)) => Ok(Taken::Nothing),
        }
    }

    fn store(&mut self, mail: &Mail, tx: &mut Tx, to: Addressee, round: u32, message: Prepared) -> Result<Taken> {
        let (id, retry) = (message.envelope.id, message.retry);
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
        let accepted = match refusal {
            Some(refusal) if tx.message(id)?.is_none() => Err(refusal),
            _ => mail.accept(tx, message),
        };
        if let Some(full) = accepted.as_ref().err().filter(|error| error.reason == Reason::QueueFull) {
            self.full.insert(to, (round, full.clone()));
        }
        accepted.map_or_else(|error| refuse(id, retry, error), |stored| Ok(Taken::Result(stored.report())))
    }
}

/// A fault of our own is no reason to fail the peer's message. It ends the session instead.
fn refuse(id: MessageId, retry: u32, cause: Error) -> Result<Taken> {
    if cause.reason == Reason::IoError { Err(cause) } else { Ok(Taken::Result(Report::refusal(id, retry, &cause))) }
}

fn no_longer_known(id: MessageId, retry: u32, cause: &Error) -> Taken {
    Taken::Result(Report { status: Status::because(State::Unknown, cause), ..Report::refusal(id, retry, cause) })
}

/// A peer's words, cut to what a receipt may hold.
fn harmless(status: Status) -> Status {
    Status {
        method: status.method.map(|method| text::excerpt(&method, 60)),
        detail: status.detail.map(|detail| text::excerpt(&detail, 2000)),
        captured: status.captured.map(|words| text::cut(words, LONGEST_OUTPUT)),
        unanswered: status.unanswered.map(|why| text::excerpt(&why, 2000)),
        denied: Denial::harmless(&status.denied),
        ..status
    }
}

/// Records what the next hop says of a message that we offered to it. Anything else is only acknowledged.
pub(super) fn take_report(tx: &mut Tx, peer: &NodeName, mut report: Report, can_defer: bool) -> Result<Taken> {
    let (id, revision, is_restored) = (report.id, report.revision, report.restored);
    let mut outcome = None;
    if let Some(mut stored) = tx.message(id)?.filter(|it| it.envelope.queue == Destination::Peer(peer.clone())) {
        let is_current = report.retry == stored.life.retry;
        let status = harmless(report.status);
        if can_defer && is_current && revision.is_none() && status.reason == Some(Reason::QueueFull) {
            let waiting = Status { reason: status.reason, detail: status.detail, ..Status::STORED };
            tx.apply(&mut stored, Event::Tried(waiting.clone()))?;
            return Ok(Taken::Deferred(id, Addressee::of(&stored.envelope.to, peer).bound(), waiting));
        }
        let holder = status.held_by.clone().filter(|holder| stored.envelope.to.node.as_ref() == Some(holder));
        report.status = Status { held_by: holder.or_else(|| Some(peer.clone())), ..status };
        tx.apply(&mut stored, Event::Reported(report))?;
        answer_without_files(tx, &stored)?;
        outcome = (is_restored && is_current && !stored.life.is_provisional()).then_some(stored.life.status);
    }
    // The first revision answers a `deliver`, which is repeated until it is answered.
    Ok(Taken::Answered(id, revision.filter(|revision| *revision > 1).map(|revision| Ack { id, revision, outcome })))
}

/// A request must end even if the files of a chat's answer are refused, so its words then go by themselves.
fn answer_without_files(tx: &mut Tx, answer: &Stored) -> Result<()> {
    let (envelope, status, id) = (&answer.envelope, &answer.life.status, answer.id().derived("without files"));
    let is_chats = envelope.came_from.is_none() && !envelope.from.is_mailbox();
    let was_refused = status.state == State::Failed
        && matches!(status.reason, Some(Reason::TooLarge | Reason::IoError | Reason::Unsupported));
    if !(is_chats && was_refused && envelope.files > 0 && envelope.manner.kind == Kind::Answer)
        || tx.message(id)?.is_some()
    {
        return Ok(());
    }
    let (words, why) = (tx.body(answer)?.unwrap_or_default(), status.detail.as_deref().unwrap_or_default());
    let envelope = Envelope { id, files: 0, stored_at: time::now(), ..envelope.clone() };
    let life = Life::begin(&envelope, 0);
    tx.insert(
        envelope,
        &format!("{words}\n\n(Its attachments were refused: {why})"),
        life,
        time::until(answer.expires_at),
    )
    .map(drop)
}
