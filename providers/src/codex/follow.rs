//! Follows a queued message until its turn ends. It keeps the receipt up to date, and hosts the turn if no other
//! process will run it.

use std::time::{Duration, Instant};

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
    errors,
    holder::{self, Holder},
    home::Home,
    moves,
    progress::{METHOD, POLL_INTERVAL, Progress, ReceiptState, WRITE_LAG},
    rollout::End,
    server::Server,
    steer,
};
use crate::kit::idle::IdleTimer;

/// A server that has been idle for this long is not about to run the message.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long Codex may retry an unreachable model. It would go on for ever, and a turn that we host has no user to stop
/// it.
const RETRY_TIMEOUT: Duration = Duration::from_mins(10);
/// How long to wait after Codex has refused an urgent message, before offering one again.
const STEER_RETRY_DELAY: Duration = Duration::from_secs(5);
/// How many holders of the thread are followed, one after another, before the message is left in the queue.
const MOST_TAKEOVERS: usize = 5;

struct Follower<'a> {
    host: &'a Host<'a>,
    delivery: &'a Delivery<'a>,
    progress: Progress,
    approver: Approver,
    /// What the receipt was last set to.
    reported: Option<ReceiptState>,
    started_at: Timestamp,
}

/// Follows the message until its turn ends. If `connected` is `None`, another process is assumed to hold the thread
/// until the thread is seen to be closed.
pub(super) fn until_turn_ends(
    host: &Host,
    delivery: &Delivery,
    progress: Progress,
    mut connected: Option<(Server, Holder)>,
) -> Result<(), Undelivered> {
    let mut follower =
        Follower { host, delivery, progress, approver: Approver::default(), reported: None, started_at: time::now() };
    for _ in 0..MOST_TAKEOVERS {
        if let Some((server, Holder::LoadedByUs)) = &mut connected {
            follower.unpause_queue(server);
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
        self.publish(self.progress.receipt_state());
    }

    fn publish(&mut self, receipt_state: ReceiptState) {
        if self.reported.as_ref() != Some(&receipt_state) {
            match &receipt_state {
                ReceiptState::Accepted => self.delivery.accepted(METHOD),
                ReceiptState::Despite(trouble) => self.delivery.accepted_despite(METHOD, trouble),
                ReceiptState::Parked(why) => self.delivery.parked(METHOD, why),
            }
            self.reported = Some(receipt_state);
        }
    }

    /// Restarts a paused queue. A pause outlasts the window or the killed worker that caused it, and a closed thread
    /// has no user who could end it.
    fn unpause_queue(&mut self, server: &mut Server) {
        if std::mem::take(&mut self.progress.paused) {
            // Codex refuses this, harmlessly, if the queue is running already.
            server.call("thread/queue/start", json!({"threadId": self.progress.thread})).ok();
        }
    }

    /// Waits for a notification or request from the server, handles it, and updates the receipt. Returns whether one
    /// came by the deadline.
    fn hear(&mut self, server: &mut Server, deadline: Instant) -> Result<bool> {
        let notification = server.notification(deadline)?;
        if let Some(message) = &notification {
            self.progress.take_notification(message);
        }
        // A private server's requests for approval come to us, not to a window. `Delivery::may` then sets the receipt
        // while a person is asked.
        self.progress.awaits_approval &= !server.is_private();
        // Looking for a new rollout lists a whole folder, so that waits for a lull in the notifications.
        if notification.is_some() {
            self.progress.read_new_lines()
        } else {
            self.progress.catch_up()
        }
        self.report();
        server.answer_by = time::deadline(self.host.limits().acceptance);
        if let Some(message) = &notification {
            self.approver.handle(self.host, self.delivery, server, &self.progress.thread, message)?;
        }
        Ok(notification.is_some())
    }

    /// Keeps our private server alive until it has nothing left to run, since its exit interrupts any turn.
    fn host_turn(&mut self, mut server: Server) -> Result<(), Undelivered> {
        let interrupted = self.run_queue(&mut server).err();
        // A message that is about to be reported as failed must not stay queued, or it would run at the next resume.
        let withdrawn = if self.progress.in_history { Ok(false) } else { self.withdraw(&mut server) };
        let ended_by_itself = self.progress.end.is_some();
        server.close();
        self.progress.catch_up();
        match (interrupted, withdrawn) {
            (Some(cause), _) if self.progress.in_history && !ended_by_itself => self.turn_failed(cause),
            _ if self.progress.in_history => self.outcome(),
            (cause, Ok(_)) => self.fail(cause.unwrap_or_else(|| self.progress.why_lost())),
            (cause, Err(error)) => self.leave_queued(&cause.unwrap_or(error)),
        }
    }

    /// Lets our private server work through the queue. An error says why the turn has to be cut short.
    fn run_queue(&mut self, server: &mut Server) -> Result<()> {
        let mut last_active = Instant::now();
        let mut steer_from = Instant::now();
        loop {
            let had_notification = self.hear(server, time::deadline(POLL_INTERVAL))?;
            if self.progress.in_history && self.progress.end.is_none() && Instant::now() >= steer_from {
                let was_refused = steer::offer_next_urgent(self.delivery, server, &self.progress)?;
                steer_from = time::deadline(if was_refused { STEER_RETRY_DELAY } else { POLL_INTERVAL });
            }
            match &self.progress.trouble {
                Some((trouble, since)) if self.is_overdue() || since.elapsed() > RETRY_TIMEOUT => {
                    return Err(trouble.clone());
                }
                _ if self.is_overdue() => return Err(errors::overran()),
                _ if !self.progress.active.is_empty() => last_active = Instant::now(),
                _ if had_notification => {}
                // More messages may be queued behind ours. Only an attempt to start the queue shows that none is about
                // to run.
                _ => {
                    let started = server.call("thread/queue/start", json!({"threadId": self.progress.thread}));
                    let is_empty = started.is_err_and(|failure| failure.says("queue is empty"));
                    if (is_empty && self.progress.end.is_some()) || last_active.elapsed() > IDLE_TIMEOUT {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Takes the message out of Codex's queue. Returns whether it was still there.
    fn withdraw(&self, server: &mut Server) -> Result<bool> {
        let thread = &self.progress.thread;
        let Some(item) = server.queued(thread, self.delivery.id)? else { return Ok(false) };
        let answer = server.call("thread/queue/delete", json!({"threadId": thread, "queuedSubmissionId": item}))?;
        Ok(answer["deleted"] == true)
    }

    /// Listens to the daemon while the thread is working. A listener keeps the thread loaded, so we disconnect once it
    /// is idle.
    fn listen(&mut self, mut daemon: Server) {
        // Resuming subscribes us to the thread's errors. It can only be done after the message is queued, because a new
        // window has no rollout to resume.
        let resume = json!({"threadId": self.progress.thread, "excludeTurns": true});
        let mut is_subscribed = daemon.call("thread/resume", resume.clone()).is_ok();
        let mut last_heard = Instant::now();
        let mut idle = IdleTimer::new(IDLE_TIMEOUT);
        while self.progress.end.is_none() && !self.progress.paused && !self.is_overdue() {
            let is_active = self.progress.active.contains(&self.progress.thread);
            idle.note(!is_active);
            if idle.has_run_out() {
                return;
            }
            // The rollout is read for a while after each notification, since it may lag behind.
            let is_quiet = last_heard.elapsed() > WRITE_LAG;
            is_subscribed = is_subscribed || (is_quiet && daemon.call("thread/resume", resume.clone()).is_ok());
            let will_be_told = is_active && is_quiet && is_subscribed;
            let deadline = if will_be_told { self.delivery.finish_by } else { time::deadline(POLL_INTERVAL) };
            match self.hear(&mut daemon, deadline) {
                Ok(true) => last_heard = Instant::now(),
                Ok(false) => {}
                Err(_) => return,
            }
        }
    }

    /// Reads the rollout until the turn ends or no process holds the thread. The rollout is our only view of a turn in
    /// a process that we cannot talk to. An error says why the message was taken out of the queue.
    fn watch_rollout(&mut self) -> Result<()> {
        let home = Home::of(self.host);
        let mut was_left = false;
        let mut waiter = self.host.waiter(&self.delivery.chat);
        self.progress.forget_server();
        while !self.is_overdue() {
            let is_held = home.is_locked(&self.progress.thread);
            self.progress.catch_up();
            self.report();
            if !was_left
                && !self.progress.in_history
                && moves::was_left_after(self.host, &self.progress.thread, self.started_at)
            {
                was_left = true;
                let server = Server::connect(self.host, time::deadline(self.host.limits().acceptance));
                if server.and_then(|mut server| self.withdraw(&mut server)).unwrap_or(false) {
                    let cause = "its window went on to a new thread before the message's turn came";
                    return Err(Error::new(Reason::Interrupted, cause).hint("send it again, if it is still wanted"));
                }
            }
            if self.progress.end.is_some() || !is_held {
                break;
            }
            waiter.wait(self.delivery.finish_by);
        }
        Ok(())
    }

    /// Connects again, and loads the thread if nobody holds it. Returns the server and the thread's holder, or `None`
    /// if the message is lost.
    fn take_over(&mut self) -> Result<Option<(Server, Holder)>> {
        let id = self.progress.thread.clone();
        let home = Home::of(self.host);
        let mut server = Server::connect(self.host, time::deadline(self.host.limits().acceptance))?;
        // A process that holds the thread by now may have taken the message from the queue, and not yet recorded it.
        let is_gone = server.queued(&id, self.delivery.id)?.is_none() && !home.is_locked(&id);
        self.progress.catch_up();
        if is_gone && !self.progress.in_history {
            return Ok(None);
        }
        let thread = server.thread(&id)?;
        let holder = if is_gone {
            Holder::Other
        } else {
            let _lock = access::lock(self.host, &id)?;
            holder::find_or_load(self.host, self.delivery, &mut server, &id, &thread)?
        };
        Ok(Some((server, holder)))
    }

    /// The result of the message's turn, as far as it is known when we stop following it.
    fn outcome(&mut self) -> Result<(), Undelivered> {
        match self.progress.end.clone() {
            Some(End::Completed) => {
                self.publish(ReceiptState::Accepted);
                Ok(())
            }
            Some(End::Failed(message)) => self.turn_failed(errors::explain(&message)),
            None if self.is_overdue() => Ok(()),
            Some(End::Interrupted) | None => self.turn_failed(errors::interrupted(&self.progress.thread)),
        }
    }

    fn turn_failed(&mut self, cause: Error) -> Result<(), Undelivered> {
        self.publish(ReceiptState::Accepted);
        Err(Undelivered::Rejected(cause))
    }

    /// Reports a message that is in neither the queue nor the history as failed.
    fn fail(&mut self, cause: Error) -> Result<(), Undelivered> {
        self.delivery.dropped(&cause);
        Err(Undelivered::Rejected(cause))
    }

    /// Reports that the message stays in Codex's queue, where the user's next resume will run it.
    fn leave_queued(&mut self, cause: &Error) -> Result<(), Undelivered> {
        let detail = format!("it is in Codex's queue, which we could not run: {}", cause.detail);
        let hint = format!("`codex resume {}` runs it", self.progress.thread);
        self.publish(ReceiptState::Parked(Error::new(Reason::AwaitingNextTurn, detail).hint(hint)));
        Ok(())
    }
}
