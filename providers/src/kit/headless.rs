//! Running a vendor's program without a window, for one turn.

use std::{
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, Reason,
    os::{Child, Output, Process},
    provider::{Delivery, Host, Undelivered},
    text, time,
};

use super::{errors, files, program};

/// How often the vendor's record is searched for the message while the program prints nothing.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a program may take to exit after its turn has ended.
const EXIT_TIMEOUT: Duration = Duration::from_secs(20);

/// What a line of output means.
pub(crate) enum Sign {
    /// The message is in the chat's history.
    Accepted,
    /// The turn goes on despite a problem with the model, which the receipt should mention.
    Retrying(Error),
    Finished,
    /// The turn has failed. If no `Accepted` came first, the message is not in the history.
    Failed(Error),
    /// The program has opened a different chat from the one that it was given, and is ended at once.
    WrongChat(Error),
}

/// Interprets one vendor's output during a turn.
pub(crate) trait Report {
    /// The program's next output. A vendor whose program takes input during the turn writes it from here.
    fn next(&mut self, child: &mut Child, deadline: Instant) -> Output {
        child.next(deadline)
    }

    /// What a line of output means, if it means anything to us.
    fn read(&mut self, line: &str) -> Option<Sign>;

    /// Whether the vendor's own record shows the message by now.
    fn is_recorded(&mut self) -> bool;

    /// The cause of a failing exit, if it is a known one. Unless `is_recorded`, the message then counts as not
    /// delivered.
    fn explain(&self, code: Option<i32>, stderr: &str) -> Option<Error>;
}

/// The file that names the process of the turn that we host in this chat.
pub(super) fn marker(host: &Host, session_id: &str) -> PathBuf {
    host.runtime_folder().join("hosted").join(files::name_for(session_id))
}

/// Whether a turn that we started still runs. It may outlive its worker, and the chat counts as open until it ends.
pub(crate) fn is_hosted(host: &Host, session_id: &str) -> bool {
    process(host, session_id).is_some()
}

pub(super) fn process(host: &Host, session_id: &str) -> Option<Process> {
    files::read_json(&marker(host, session_id)).filter(|process: &Process| process.is_running())
}

pub(crate) fn busy() -> Undelivered {
    errors::busy("the chat is working on an earlier message")
}

/// Defers a delivery while an earlier turn of ours still runs in the chat.
pub(crate) fn check_not_hosted(host: &Host, session_id: &str) -> Result<(), Undelivered> {
    if is_hosted(host, session_id) { Err(busy()) } else { Ok(()) }
}

/// The program that runs a turn of ours. The chat counts as hosted until this is dropped.
pub(crate) struct Hosted {
    pub child: Child,
    _marker: Marker,
}

struct Marker(PathBuf);

impl Drop for Marker {
    fn drop(&mut self) {
        fs_err::remove_file(&self.0).ok();
    }
}

/// Starts the program of a turn and marks the chat as hosted. The message is not claimed yet, so the program must do
/// nothing until it is given it.
pub(crate) fn host_turn(host: &Host, delivery: &Delivery, command: &mut Command) -> Result<Hosted, Undelivered> {
    let session_id = &delivery.chat.session_id;
    check_not_hosted(host, session_id)?;
    let child = program::spawn(command)?;
    let marker = Marker(marker(host, session_id));
    files::write_json(&marker.0, &Process::with_id(child.id()))?;
    delivery.runs_in(&child)?;
    delivery.host_turn();
    Ok(Hosted { child, _marker: marker })
}

/// Claims the message, gives `input` to `command`, and follows the turn to its end.
pub(crate) fn run_turn(
    host: &Host,
    delivery: &Delivery,
    command: &mut Command,
    input: String,
    method: &str,
    report: &mut impl Report,
) -> Result<(), Undelivered> {
    let mut hosted = host_turn(host, delivery, command)?;
    delivery.claim()?;
    hosted.child.write(input);
    hosted.child.close_input();
    follow(&mut hosted.child, delivery, method, report)
}

/// Follows the turn of a program that has been given the message.
pub(crate) fn follow(
    child: &mut Child,
    delivery: &Delivery,
    method: &str,
    report: &mut impl Report,
) -> Result<(), Undelivered> {
    let mut accepted = false;
    let mut ending = None;
    let mut deadline = delivery.accept_by;
    // `None` if the program still ran at the deadline.
    let exit = loop {
        let wait_until = if accepted { deadline } else { deadline.min(time::deadline(POLL_INTERVAL)) };
        let sign = match report.next(child, wait_until) {
            Output::Line(line) => report.read(&line),
            Output::Exited(status) => break Some(status),
            Output::TimedOut if Instant::now() >= deadline => break None,
            Output::TimedOut => report.is_recorded().then_some(Sign::Accepted),
        };
        match sign {
            Some(Sign::Accepted) if ending.is_none() => {
                accepted = true;
                deadline = delivery.finish_by;
                delivery.accepted(method);
            }
            Some(Sign::Retrying(trouble)) if accepted => delivery.accepted_despite(method, &trouble),
            Some(Sign::Finished) => {
                // A failure that was reported earlier still counts.
                ending = ending.or(Some(Ok(())));
                deadline = time::deadline(EXIT_TIMEOUT);
            }
            Some(Sign::Failed(error)) => {
                ending = Some(Err(error));
                deadline = time::deadline(EXIT_TIMEOUT);
            }
            Some(Sign::WrongChat(error)) => return Err(Undelivered::Rejected(error)),
            _ => {}
        }
    };
    if accepted || report.is_recorded() {
        accepted = true;
        delivery.accepted(method);
    }

    let stderr = child.stderr();
    let explained = exit.filter(|exit| !exit.success()).and_then(|exit| report.explain(exit.code(), &stderr));
    let trouble = match (ending, explained, exit) {
        (Some(Err(error)), ..) | (_, Some(error), _) => return Err(Undelivered::Rejected(error)),
        (Some(Ok(())), ..) if accepted => return Ok(()),
        (.., Some(exit)) if accepted && exit.success() => return Ok(()),
        (.., Some(exit)) => {
            format!("its program ended ({exit}) in a way that we do not know: {}", text::excerpt(&stderr, 400))
        }
        _ if accepted => "its turn was ended at `limits.turn`".into(),
        _ => "its program had not taken the message by `limits.acceptance`, and was ended".into(),
    };
    let error = Error::new(Reason::Interrupted, trouble).hint("open the chat to see how far it got");
    Err(if accepted { Undelivered::Rejected(error) } else { Undelivered::Fault(error) })
}
