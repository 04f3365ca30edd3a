//! A short session in the foreground that asks a few questions and carries no mail.

use std::time::Duration;

use axiowl_core::{
    MessageId, Node, NodeName, Result,
    peer::{AgentList, Caller, Request},
    time,
};

use crate::{
    connection::Connection,
    frame::{Call, Frame, Introduction},
    wire::{Event, unreachable},
};

impl Connection {
    /// Sends the frame that `question` makes of a new id, and returns the answer with the directories that came first.
    fn ask(&self, patience: Duration, question: impl FnOnce(MessageId) -> Frame) -> Result<(Frame, Vec<AgentList>)> {
        let (asked, deadline) = (MessageId::fresh(), time::deadline(patience));
        self.wire.send(&question(asked))?;
        let mut directories = vec![];
        loop {
            match self.wire.events.recv_timeout(time::left(deadline)) {
                Ok(Event::Frame(Frame::Error { error, .. }) | Event::Closed(Some(error))) => return Err(error),
                Ok(Event::Bad(bad)) => return Err(bad.error),
                Ok(Event::Frame(Frame::Ping)) => self.wire.send(&Frame::Pong)?,
                Ok(Event::Frame(Frame::Directory(directory))) if directories.len() < 256 => directories.push(directory),
                Ok(Event::Frame(frame @ (Frame::Answer { id, .. } | Frame::Introduction { id, .. })))
                    if id == asked =>
                {
                    return Ok((frame, directories));
                }
                Ok(Event::Closed(None)) => return Err(unreachable("the peer hung up before it answered")),
                _ if time::left(deadline).is_zero() => return Err(unreachable("the peer did not answer")),
                _ => {}
            }
        }
    }

    /// Asks a question that the peer answers by introducing itself.
    pub(crate) fn meet(&self, node: &Node, question: impl FnOnce(MessageId) -> Frame) -> Result<Introduction> {
        match self.ask(node.limits().connect, question)?.0 {
            Frame::Introduction { introduction, .. } => Ok(introduction),
            _ => Err(unreachable("the peer did not introduce itself")),
        }
    }

    /// Brings our list of the peer's agents up to date.
    pub(crate) fn fetch_directory(&self, node: &Node, peer: &NodeName) -> Result<()> {
        // The peer looks for its chats first, which may take longer than connecting.
        let (_, directories) = self.ask(node.limits().link_silence, |id| {
            Frame::Call(Call { request: Request::Discover { beyond: false, name: None }, id })
        })?;
        let caller = Caller { peer: peer.clone(), is_owner: false };
        for directory in directories {
            // One for a node behind it that we have not accepted is no fault of this peer's.
            node.directory().take_agent_list(&caller, directory).ok();
        }
        node.directory().note_release(peer, &self.theirs.version, &self.theirs.features)?;
        node.directory().saw_peer(peer)
    }
}
