//! Posting to an open session's inbox. The socket never answers, so only the transcript tells what became of a message.

use std::{
    io::Write,
    ops::ControlFlow,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, MessageId, Reason, Result,
    os::{self, Process},
    provider::{Delivery, Fate, Host, Undelivered},
    time,
};
use jiff::Timestamp;
use serde_json::json;

use super::{
    errors,
    home::Home,
    open::{self, Session},
    progress::{Progress, Verdict},
    transcript,
};
use crate::kit::lines;

const METHOD: &str = "inbox_socket";
/// In UTF-16 units. The inbox drops a longer line.
const LONGEST_LINE: usize = 1 << 20;
/// The inbox takes 30 messages at once from one sender, and then one in two seconds. We stay a little under that.
const BURST: u32 = 25;
const INTERVAL: Duration = Duration::from_millis(2100);

pub(super) fn post(host: &Host, delivery: &Delivery, session: &Session) -> Result<(), Undelivered> {
    let socket = socket(host, session).map_err(Undelivered::Retry)?;
    if Home::of(host).settings()["crossSessionInbound"] == "refuse" {
        return Err(Undelivered::Rejected(errors::refusing()));
    }
    // With the session's id, a message that crosses a `/clear` or `/resume` cannot land in the wrong chat.
    let message = json!({"role": "user", "content": delivery.text});
    let line = json!({"type": "user", "message": message, "session_id": session.session_id, "from": "axiowl", "msg_id": delivery.id});
    let line = format!("{line}\n");
    if line.encode_utf16().count() > LONGEST_LINE {
        let error = Error::new(Reason::TooLarge, "as JSON, the message is longer than Claude Code's inbox takes");
        return Err(Undelivered::Rejected(error.hint("put the text in a file, and send its path")));
    }
    pace(host, session)?;
    // The wait may have been long enough for it to close or move on.
    if open::of_process(host, session.pid)?.is_none_or(|now| now.session_id != session.session_id) {
        return Err(Undelivered::Retry(Error::new(Reason::TargetBusy, "the chat is closing or changing its id")));
    }

    let tail = Tail::from_the_end(host, &session.session_id)?;
    let mut connection = os::connect(&socket, time::left(delivery.accept_by))
        .map_err(|error| Undelivered::Retry(errors::waits(&format!("its inbox does not answer ({error})"))))?;
    delivery.claim()?;
    connection.write_all(line.as_bytes())?;
    drop(connection);
    watch(host, delivery, session.pid, tail)
}

fn socket(host: &Host, session: &Session) -> Result<PathBuf> {
    if session.is_elsewhere() {
        let file = open::file(host, session.pid);
        return Err(errors::waits("it runs in another container or on another machine")
            .hint(format!("close it there; if that one is gone, delete {}", file.display())));
    }
    #[cfg(windows)]
    let (socket, lack) = (super::courier::pipe(host, session.pid), "it was opened without AxiOwl's MCP server");
    #[cfg(not(windows))]
    let (socket, lack) = (session.messaging_socket_path.clone(), "it has no inbox");
    socket.ok_or_else(|| errors::waits(lack))
}

/// Waits until the inbox will take another message. The record outlives us, as a burst may span several workers.
fn pace(host: &Host, session: &Session) -> Result<()> {
    let folder = host.runtime_folder().join("paces");
    for ended in os::list(&folder)?.iter().filter(|name| name.parse().is_ok_and(|pid| Process::with_id(pid).is_none()))
    {
        fs_err::remove_file(folder.join(ended)).ok();
    }
    let record = folder.join(session.pid.to_string());
    let rested_at = fs_err::read_to_string(&record).ok().and_then(|text| text.parse::<Timestamp>().ok());
    // Capped, in case the clock was set back.
    let owed = rested_at.map(time::until).unwrap_or_default().min(INTERVAL * BURST) + INTERVAL;
    os::overwrite(&record, time::after(time::now(), owed).to_string().as_bytes())?;
    thread::sleep(owed.saturating_sub(INTERVAL * BURST));
    Ok(())
}

/// The unread end of a transcript, which may not exist yet.
struct Tail {
    session_id: String,
    path: Option<PathBuf>,
    offset: u64,
}

impl Tail {
    fn from_the_end(host: &Host, session_id: &str) -> Result<Self> {
        let path = Home::of(host).transcript(session_id)?;
        let offset = path.as_ref().map(fs_err::metadata).transpose()?.map_or(0, |file| file.len());
        Ok(Self { session_id: session_id.into(), path, offset })
    }

    fn read(&mut self, host: &Host, mut visit: impl FnMut(&str)) -> Result<()> {
        // It moves when the session enters a worktree.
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

fn watch(host: &Host, delivery: &Delivery, pid: u32, tail: Tail) -> Result<(), Undelivered> {
    let (mut progress, mut tails, mut reported) = (Progress::default(), vec![tail], None);
    let mut look = Duration::from_millis(20);
    while Instant::now() < delivery.finish_by {
        // Before the rows, so that all that a process wrote is read before we act on its end.
        let session = open::of_process(host, pid)?;
        // Its queue and what it holds go with it to another session.
        if let Some(now) = session.as_ref().filter(|now| tails.iter().all(|tail| tail.session_id != now.session_id)) {
            progress.session_changed();
            tails.push(Tail { session_id: now.session_id.clone(), path: None, offset: 0 });
        }
        for tail in &mut tails {
            tail.read(host, |line| transcript::parse(line, delivery.id).into_iter().for_each(|row| progress.see(row)))?;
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
        reported = Some(verdict);
        thread::sleep(look);
        look = (look * 2).min(Duration::from_millis(250));
    }
    Ok(())
}

/// What the transcript says of a message that was posted, or given to a program of ours, at `since`.
pub(super) fn fate(host: &Host, session_id: &str, id: MessageId, since: Timestamp) -> Result<Fate> {
    // A window that was opened later has never had it.
    let session = open::find(host, session_id)?.filter(|session| !session.started_after(since));
    let mut tail = Tail { session_id: session_id.into(), path: None, offset: 0 };
    let (mut progress, mut is_reached, word) = (Progress::default(), false, id.to_string());
    tail.read(host, |line| {
        is_reached = is_reached || line.contains(&word);
        is_reached.then(|| transcript::parse(line, id)).flatten().into_iter().for_each(|row| progress.see(row));
    })?;
    Ok(match progress.judge(session.map(|it| it.presence()), Instant::now()) {
        Verdict::Ended(outcome) => Fate::Ended(outcome),
        Verdict::Unread | Verdict::Lost(_) | Verdict::Dropped(_) => Fate::Unread,
        _ => Fate::Open,
    })
}
