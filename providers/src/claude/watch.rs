//! Reads a session's transcript to learn what becomes of a message, and keeps its receipt up to date.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Instant,
};

use axiowl_core::{
    MessageId, Result,
    os::Signs,
    provider::{Chat, Delivery, Fate, Host, Undelivered},
};
use jiff::Timestamp;

use super::{
    errors,
    home::{self, Home},
    open,
    progress::{Progress, Verdict},
    transcript,
};
use crate::kit::{self, lines};

const METHOD: &str = "inbox_socket";

/// The unread end of a transcript, which may not exist yet.
pub(super) struct Tail {
    session_id: String,
    path: Option<PathBuf>,
    offset: u64,
}

impl Tail {
    fn from_the_start(session_id: &str) -> Self {
        Self { session_id: session_id.into(), path: None, offset: 0 }
    }

    pub(super) fn from_the_end(host: &Host, session_id: &str) -> Result<Self> {
        let path = Home::of(host).transcript(session_id)?;
        let offset = path.as_ref().map(fs_err::metadata).transpose()?.map_or(0, |file| file.len());
        Ok(Self { session_id: session_id.into(), path, offset })
    }

    fn read(&mut self, host: &Host, mut visit: impl FnMut(&str)) -> Result<()> {
        // The transcript moves when the session enters a worktree.
        if !self.path.as_deref().is_some_and(Path::exists) {
            self.path = Home::of(host).transcript(&self.session_id)?;
        }
        if let Some(path) = &self.path {
            self.offset = lines::forwards(path, self.offset, |line| {
                visit(line);
                ControlFlow::Continue(())
            })?;
        }
        Ok(())
    }
}

/// Follows a message that was posted to the process `pid`. `tail` starts where the transcript ended before the post.
pub(super) fn until_turn_ends(host: &Host, delivery: &Delivery, pid: u32, tail: Tail) -> Result<(), Undelivered> {
    let mut progress = Progress::default();
    let mut tails = vec![tail];
    let mut reported = None;
    let mut waiter = host.waiter(&delivery.chat);
    while Instant::now() < delivery.finish_by {
        // The process is checked before the transcript, so that all it wrote has been read before we act on its exit.
        let session = open::of_process(host, pid)?;
        // A window that changes to another session takes its queued and held messages along, so that session's
        // transcript is read too.
        if let Some(now) = session.as_ref().filter(|now| tails.iter().all(|tail| tail.session_id != now.session_id)) {
            progress.session_changed();
            tails.push(Tail::from_the_start(&now.session_id));
        }
        for tail in &mut tails {
            tail.read(host, |line| {
                if let Some(row) = transcript::parse(line, delivery.id) {
                    progress.see(row);
                }
            })?;
        }
        let verdict = progress.judge(session.map(|it| it.presence()), Instant::now());
        if reported.as_ref() != Some(&verdict) {
            match &verdict {
                Verdict::NoTrace => {}
                Verdict::Parked(why) => delivery.parked(METHOD, why),
                Verdict::Queued(awaits) => delivery.queued(METHOD, awaits.as_ref()),
                Verdict::Unread => return Err(Undelivered::Unread),
                Verdict::Accepted => delivery.accepted(METHOD),
                Verdict::TurnedAway(why) => return Err(Undelivered::Retry(why.clone())),
                Verdict::Lost(why) => return Err(Undelivered::Fault(why.clone())),
                Verdict::Dropped(why) => {
                    delivery.dropped(why);
                    return Ok(());
                }
                Verdict::Ended(outcome) => {
                    delivery.accepted(METHOD);
                    return outcome.clone().map_err(Undelivered::Rejected);
                }
            }
        }
        if verdict == Verdict::NoTrace && Instant::now() >= delivery.accept_by {
            return Err(Undelivered::Fault(errors::no_trace()));
        }
        let deadline = if verdict == Verdict::NoTrace { delivery.accept_by } else { delivery.finish_by };
        reported = Some(verdict);
        waiter.wait(progress.gives_up_at().unwrap_or(deadline));
    }
    Ok(())
}

/// Every open session counts, since a window that changes to another one takes its queued messages along.
pub(super) fn signs(host: &Host, chat: &Chat) -> Signs {
    let home = Home::of(host);
    let sessions = open::all(host).unwrap_or_default();
    let successors = sessions.iter().filter(|it| it.earlier.contains(&chat.session_id)).map(|it| &it.session_id);
    let ids = successors.chain([&chat.session_id]).filter_map(|id| home::session_id(id).ok());
    let transcripts = ids.filter_map(|id| home.transcript(&id).ok()?);
    let processes = sessions.iter().filter(|it| !it.is_elsewhere()).map(|it| it.pid);
    kit::signs::ours(host, chat).with_paths(transcripts.chain([home.folder.join("sessions")])).with_processes(processes)
}

/// What the transcript says of a message that was posted, or given to a program of ours, at `since`.
pub(super) fn fate(host: &Host, session_id: &str, id: MessageId, since: Timestamp) -> Result<Fate> {
    // A window that was opened after `since` has never had the message.
    let session = open::find(host, session_id)?.filter(|session| !session.started_after(since));
    let mut progress = Progress::default();
    let id_text = id.to_string();
    // Rows before the first mention of the message's id are not parsed.
    let mut is_reached = false;
    Tail::from_the_start(session_id).read(host, |line| {
        is_reached = is_reached || line.contains(&id_text);
        if is_reached && let Some(row) = transcript::parse(line, id) {
            progress.see(row);
        }
    })?;
    Ok(match progress.judge(session.map(|it| it.presence()), Instant::now()) {
        Verdict::Ended(outcome) => Fate::Ended(outcome),
        Verdict::Unread | Verdict::Lost(_) | Verdict::Dropped(_) => Fate::Unread,
        _ => Fate::Open,
    })
}
