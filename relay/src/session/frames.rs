//! What each frame makes a session do.

use std::thread;

use axiowl_core::{Error, MessageId, Reason, Result, peer::Request};

use super::Session;
use crate::{
    frame::{Call, Frame},
    pairing,
    wire::Event,
};

/// How many of the peer's requests may run at once.
const MOST_REQUESTS: usize = 16;

impl Session<'_> {
    pub(super) fn handle_frame(&mut self, frame: Frame) -> Result<()> {
        match frame {
            Frame::Ping => self.wire.send(&Frame::Pong)?,
            Frame::Pong => {
                self.node.directory().saw_peer(&self.caller.peer).ok();
            }
            Frame::Directory(list) => {
                if let Err(error) = self.node.directory().take_agent_list(&self.caller, list) {
                    tracing::warn!(target: "events", event = "directory_ignored", peer = %self.caller.peer, reason = %error.reason);
                }
            }
            Frame::Call(Call { id, request }) => self.start_request(id, request)?,
            Frame::Answer { id, answer } => {
                self.sending.iter_mut().try_for_each(|sending| sending.answered(id, &Ok((*answer).clone())))?;
            }
            frame @ (Frame::Want { .. } | Frame::Got | Frame::Ready { .. }) => {
                self.last_message = std::time::Instant::now();
                self.sending.iter_mut().try_for_each(|sending| sending.handle_file_frame(&frame))?;
            }
            Frame::Error { id, error } => {
                self.sending.iter_mut().try_for_each(|sending| sending.refused(id, &error))?;
                if id.is_none() {
                    self.peer_error = Some(error);
                }
            }
            Frame::Introduce { id } => self.introduce(id, Ok(()))?,
            Frame::Pair { id, pair } => {
                let paired = pairing::pair(&self.node, &self.caller, &pair).and_then(|(node, peer)| {
                    self.node = node;
                    self.caller.peer = peer;
                    self.node.directory().note_release(&self.caller.peer, &self.theirs.version, &self.theirs.features)
                });
                self.introduce(id, paired)?;
            }
            Frame::Unpair { id } => {
                let row = self.node.directory().enabled_peer(&self.caller.peer);
                self.introduce(id, row.and_then(|row| pairing::forget(&self.node, &row.node_id)).map(drop))?;
            }
            _ => {
                self.wire.refuse(None, Error::invalid("that frame has no place here"))?;
            }
        }
        Ok(())
    }

    /// Answers a pairing frame: with an introduction if `done` is a success, and otherwise with its error.
    fn introduce(&self, id: MessageId, done: Result<()>) -> Result<()> {
        match done.and_then(|()| pairing::introduction(&self.node, &self.caller)) {
            Ok(introduction) => self.wire.send(&Frame::Introduction { id, introduction }),
            Err(error) => self.wire.refuse(Some(id), error),
        }
    }

    /// Carries out a peer's request on a thread of its own, so that it does not hold up the mail.
    fn start_request(&mut self, id: MessageId, request: Request) -> Result<()> {
        if self.requests.len() >= MOST_REQUESTS || !self.requests.insert(id) {
            let busy = Error::new(Reason::QueueFull, format!("{} is busy with earlier requests", self.node.name()));
            return self.wire.refuse(Some(id), busy.hint("try again"));
        }
        let node = self.node.clone();
        let caller = self.caller.clone();
        let events = self.wire.sender.clone();
        let frame_bytes = self.theirs.frame_bytes.unwrap_or(usize::MAX);
        thread::spawn(move || {
            let answer = node.reopen().and_then(|node| {
                let answer = node.peers().answer(&caller, &request, |query| node.views().sheet(query))?;
                let lists = matches!(request, Request::Discover { .. })
                    .then(|| node.directory().agent_lists(&caller, frame_bytes));
                Ok((lists.transpose()?.unwrap_or_default(), answer))
            });
            events.send(Event::Answered(id, Box::new(answer))).ok();
        });
        Ok(())
    }
}
