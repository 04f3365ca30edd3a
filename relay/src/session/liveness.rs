//! Pings, silence and idleness: when a session ends by the clock.

use std::time::{Duration, Instant};

use axiowl_core::{Result, os::Signal, peer::Feature};

use super::{CHALLENGE, End, Role, Sending, Session};
use crate::{frame::Frame, wire::unreachable};

impl Session<'_> {
    fn ping_interval(&self) -> Duration {
        (self.node.limits().link_silence / 3).max(Duration::from_millis(50))
    }

    /// How long the session may wait for an event before a timer is due.
    pub(super) fn next_tick(&self) -> Duration {
        let ping = self.ping_interval().saturating_sub(self.last_ping.elapsed());
        let challenge = self.challenged.map(|since| CHALLENGE.saturating_sub(since.elapsed()));
        challenge.into_iter().chain(self.sending.as_ref().and_then(Sending::next_timeout)).fold(ping, Duration::min)
    }

    /// Does what is due by the clock, and returns the end of the session if that has come.
    pub(super) fn tick(&mut self) -> Result<Option<End>> {
        if self.closed {
            self.last_ping = Instant::now();
            let done = self.all_received && self.requests.is_empty();
            return if done { self.peer_error.take().map_or(Ok(Some(End::PeerLeft)), Err) } else { Ok(None) };
        }
        let limits = self.node.limits();
        let heard = self.wire.last_heard();
        self.challenged.take_if(|since| heard > *since);
        if self.challenged.is_some_and(|since| since.elapsed() >= CHALLENGE) {
            return Err(unreachable("a newer connection took over, since this one did not answer"));
        }
        if self.last_ping.elapsed() < self.ping_interval() {
            return Ok(None);
        }
        self.last_ping = Instant::now();
        // The registry is polled here, because only the holder of the outbox is notified when it changes.
        if !(self.caller.is_owner && self.theirs.visit) && self.is_unwanted() {
            return Ok(Some(End::Unwanted));
        }
        // Look at the queue anyway: a process that added to it may have been killed before it could notify us.
        self.sending.iter_mut().for_each(|sending| sending.notify(Signal::Wake));
        self.sending.iter().try_for_each(|sending| sending.expire(&self.theirs))?;
        let awaited = self.sending.as_ref().and_then(Sending::awaited_since);
        // A peer that does not ping, such as a person typing frames, may stay silent as long as we wait for no answer
        // from it.
        let silent_since =
            if self.theirs.has(Feature::Ping) { Some(heard) } else { awaited.map(|since| since.max(heard)) };
        if silent_since.is_some_and(|since| since.elapsed() + self.ping_interval() / 2 >= limits.link_silence) {
            return Err(unreachable(format!(
                "{} was silent for {}",
                self.caller.peer,
                axiowl_core::time::span(limits.link_silence)
            )));
        }
        if awaited.is_some_and(|since| since.elapsed() > limits.link_silence.saturating_mul(15)) {
            return Err(unreachable(format!("{} is connected, but answers nothing", self.caller.peer)));
        }
        if self.theirs.has(Feature::Ping) {
            self.wire.send(&Frame::Ping)?;
        }
        let nothing_pending = self.requests.is_empty() && awaited.is_none();
        let idle = self.role == Role::Link
            && self.last_message.elapsed() >= limits.link_idle
            && !self.node.workers().is_served();
        Ok(match &self.sending {
            Some(sending) if nothing_pending && self.role != Role::Held && sending.program_was_replaced() => {
                Some(End::Upgraded)
            }
            _ => (nothing_pending && idle).then_some(End::Idle),
        })
    }
}
