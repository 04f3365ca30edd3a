//! Stays with a queued message until its turn ends: keeps its receipt true, and runs it if nobody else will.

use std::{
    thread,
    time::{Duration, Instant},
};

use axiowl_core::{
    Error, Reason, Result,
    provider::{Delivery, Host, Undelivered},
    time,
};
use jiff::Timestamp;
use serde_json::json;

use super::{
    access,
    approvals::Approver,
    deliver::{self, Holder},
    errors,
    home::Home,
    moves,
    progress::{Progress, Standing},
    rollout::End,
    server::Server,
    steer,
};

pub(super) const METHOD: &str = "app_server_queue";
/// How often the rollout is read when no notification comes. The message has been accepted by then.
pub(super) const LOOK: Duration = Duration::from_millis(200);
/// A server that is idle this long is not about to run the message.
const LONGEST_IDLE: Duration = Duration::from_secs(20);
/// Codex retries an unreachable model for ever. In a turn that we host, no user is there to stop it.
const LONGEST_TROUBLE: Duration = Duration::from_mins(10);
const STEER_AGAIN: Duration = Duration::from_secs(5);
const MOST_TAKEOVERS: usize = 5;

struct Follower<'a> {
    host: &'a Host<'a>,
    delivery: &'a Delivery<'a>,
    progress: Progress,
    approver: Approver,
    reported: Option<Standing>,
    since: Timestamp,
}

/// Without a server, the thread is taken to be another process's until it is seen to be closed.
pub(super) fn to_its_end(
    host: &Host,
    delivery: &Delivery,
    progress: Progress,
    mut connected: Option<(Server, Holder)>,
) -> Result<(), Undelivered> {
    let mut follower =
        Follower { host, delivery, progress, approver: Approver::default(), reported: None, since: time::now() };
    for _ in 0..MOST_TAKEOVERS {
        if let Some((server, Holder::LoadedByUs)) = &mut connected {
            follower.release_queue(server);
        }
        follower.report();
        match connected {
            None => {}
            Some((server, Holder::Other)) => server.close(),
            Some((server, Holder::LoadedByUs)) => return follower.host_turn(server),
            Some((server, Holder::Daemon)) => follower.listen(server),
        }
        if let Err(cause) = follower.watch_rollout() {
            return follower.fail(cause);
        }
        if follower.progress.in_history || follower.is_overdue() {
            return follower.outcome();
        }
        // The thread was closed before the message's turn came.
        connected = match follower.take_over() {
            Ok(Some(taken)) => Some(taken),
            Ok(None) => return follower.fail(follower.progress.why_lost()),
            Err(error) => return follower.leave_queued(&error),
        };
    }
    follower.leave_queued(&Error::new(Reason::TargetBusy, "the chat keeps being opened and closed"))
}

impl Follower<'_> {
    fn is_overdue(&self) -> bool {
        Instant::now() >= self.delivery.finish_by
    }

    fn report(&mut self) {
        self.publish(self.progress.standing());
    }

    fn publish(&mut self, standing: Standing) {
        if self.reported.as_ref() != Some(&standing) {
            match &standing {
                Standing::Accepted => self.delivery.accepted(METHOD),
                Standing::Despite(trouble) => self.delivery.accepted_despite(METHOD, trouble),
                Standing::Parked(why) => self.delivery.parked(METHOD, why),
            }
            self.reported = Some(standing);
        }
    }

    /// A pause outlives the window, or the killed worker, that caused it. A closed thread has no user to end it.
    fn release_queue(&mut self, server: &mut Server) {
        if std::mem::take(&mut self.progress.paused) {
            // It is refused if the queue runs already.
            server.call("thread/queue/start", json!({"threadId": self.progress.thread})).ok();
        }
    }

    /// Waits a moment for news, and brings the receipt up to date. Returns whether the server had any.
    fn attend(&mut self, server: &mut Server) -> Result<bool> {
        let notification = server.notification(time::deadline(LOOK))?;
        notification.iter().for_each(|it| self.progress.take_notification(it));
        // No window can answer a private server. While a person is asked, the receipt is not ours to set.
        self.progress.awaits_approval &= !server.is_private();
        self.progress.catch_up();
        self.report();
        server.answer_by = time::deadline(self.host.limits().acceptance);
        if let Some(message) = &notification {
            self.approver.hear((self.host, self.delivery), server, &self.progress.thread, message)?;
        }
        Ok(notification.is_some())
    }

    /// Keeps our private server alive until it has nothing left to run, since its exit interrupts any turn.
    fn host_turn(&mut self, mut server: Server) -> Result<(), Undelivered> {
        let cut_short = self.run_queue(&mut server).err();
        // What we are about to call failed must not run at the next resume.
        let withdrawn = if self.progress.in_history { Ok(false) } else { self.withdraw(&mut server) };
        let ended_by_itself = self.progress.end.is_some();
        server.close();
        self.progress.catch_up();
        match (cut_short, withdrawn) {
            (Some(cause), _) if self.progress.in_history && !ended_by_itself => self.turn_failed(cause),
            _ if self.progress.in_history => self.outcome(),
            (cause, Ok(_)) => self.fail(cause.unwrap_or_else(|| self.progress.why_lost())),
            (cause, Err(error)) => self.leave_queued(&cause.unwrap_or(error)),
        }
    }

    fn run_queue(&mut self, server: &mut Server) -> Result<()> {
        let mut last_active = Instant::now();
        let mut steer_from = Instant::now();
        loop {
            let had_news = self.attend(server)?;
            if self.progress.in_history && self.progress.end.is_none() && Instant::now() >= steer_from {
                let was_refused = steer::hosted_turn(self.delivery, server, &self.progress)?;
                steer_from = time::deadline(if was_refused { STEER_AGAIN } else { LOOK });
            }
            match &self.progress.trouble {
                Some((trouble, since)) if self.is_overdue() || since.elapsed() > LONGEST_TROUBLE => {
                    return Err(trouble.clone());
                }
                _ if self.is_overdue() => return Err(errors::overran()),
                _ if !self.progress.active.is_empty() => last_active = Instant::now(),
                _ if had_news => {}
                // Others may have queued behind us. Only an attempt to start tells that nothing is about to.
                _ => {
                    let started = server.call("thread/queue/start", json!({"threadId": self.progress.thread}));
                    let is_empty = started.is_err_and(|failure| failure.says("queue is empty"));
                    if (is_empty && self.progress.end.is_some()) || last_active.elapsed() > LONGEST_IDLE {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Returns whether the message was still in the queue.
    fn withdraw(&self, server: &mut Server) -> Result<bool> {
        let thread = &self.progress.thread;
        let Some(item) = server.queued(thread, self.delivery.id)? else { return Ok(false) };
        let answer = server.call("thread/queue/delete", json!({"threadId": thread, "queuedSubmissionId": item}))?;
        Ok(answer["deleted"] == true)
    }

    /// Listens to the daemon while the thread is at work. A listener keeps it loaded, so we leave when it rests.
    fn listen(&mut self, mut daemon: Server) {
        // This subscribes us to its errors. It has to follow the message, as a new window has no rollout to resume.
        daemon.call("thread/resume", json!({"threadId": self.progress.thread, "excludeTurns": true})).ok();
        let mut last_active = Instant::now();
        while self.progress.end.is_none()
            && !self.progress.paused
            && !self.is_overdue()
            && last_active.elapsed() < LONGEST_IDLE
            && self.attend(&mut daemon).is_ok()
        {
            if self.progress.active.contains(&self.progress.thread) {
                last_active = Instant::now();
            }
        }
    }

    /// Reads the rollout until the turn ends or nobody holds the thread. Another process's server tells us nothing.
    /// An error says why the message has been taken out of the queue.
    fn watch_rollout(&mut self) -> Result<()> {
        let home = Home::of(self.host);
        let mut is_left = false;
        self.progress.forget_server();
        while !self.is_overdue() {
            let is_held = home.is_locked(&self.progress.thread);
            self.progress.catch_up();
            self.report();
            if !is_left
                && !self.progress.in_history
                && moves::was_left_after(self.host, &self.progress.thread, self.since)
            {
                is_left = true;
                let server = Server::connect(self.host, time::deadline(self.host.limits().acceptance));
                if server.and_then(|mut server| self.withdraw(&mut server)).unwrap_or(false) {
                    let cause = "its window went on to a new thread before the message's turn came";
                    return Err(Error::new(Reason::Interrupted, cause).hint("send it again, if it is still wanted"));
                }
            }
            if self.progress.end.is_some() || !is_held {
                break;
            }
            thread::sleep(LOOK);
        }
        Ok(())
    }

    /// A server, and who holds the thread now; `None` if the message is no longer queued.
    fn take_over(&mut self) -> Result<Option<(Server, Holder)>> {
        let (id, home) = (self.progress.thread.clone(), Home::of(self.host));
        let mut server = Server::connect(self.host, time::deadline(self.host.limits().acceptance))?;
        // Whoever holds it by now may have taken the message from the queue, and not yet recorded it.
        let is_gone = server.queued(&id, self.delivery.id)?.is_none() && !home.is_locked(&id);
        self.progress.catch_up();
        if is_gone && !self.progress.in_history {
            return Ok(None);
        }
        let thread = server.thread(&id)?;
        let holder = if is_gone {
            Holder::Other
        } else {
            let _in_turn = access::lock(self.host, &id)?;
            deliver::take_up(self.host, self.delivery, &mut server, &id, &thread)?
        };
        Ok(Some((server, holder)))
    }

    /// How the message's turn went, now that we stop looking.
    fn outcome(&mut self) -> Result<(), Undelivered> {
        match self.progress.end.clone() {
            Some(End::Completed) => {
                self.publish(Standing::Accepted);
                Ok(())
            }
            Some(End::Failed(message)) => self.turn_failed(errors::explain(&message)),
            None if self.is_overdue() => Ok(()),
            Some(End::Interrupted) | None => self.turn_failed(errors::interrupted(&self.progress.thread)),
        }
    }

    fn turn_failed(&mut self, cause: Error) -> Result<(), Undelivered> {
        self.publish(Standing::Accepted);
        Err(Undelivered::Rejected(cause))
    }

    /// The message is in neither queue nor history.
    fn fail(&mut self, cause: Error) -> Result<(), Undelivered> {
        self.delivery.dropped(&cause);
        Err(Undelivered::Rejected(cause))
    }

    fn leave_queued(&mut self, cause: &Error) -> Result<(), Undelivered> {
        let detail = format!("it is in Codex's queue, which we could not run: {}", cause.detail);
        let hint = format!("`codex resume {}` runs it", self.progress.thread);
        self.publish(Standing::Parked(Error::new(Reason::AwaitingNextTurn, detail).hint(hint)));
        Ok(())
    }
}
