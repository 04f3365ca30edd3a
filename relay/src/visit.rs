//! A short session in the foreground that asks a few questions and carries no mail.

use std::time::Duration;

use axiowl_core::{
    Error, MessageId, Node, NodeName, Result,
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
    /// Returns `None` if the peer has not answered in time.
    fn ask(
        &self,
        patience: Duration,
        question: impl FnOnce(MessageId) -> Frame,
    ) -> Result<Option<(Frame, Vec<AgentList>)>> {
        let asked = MessageId::fresh();
        let deadline = time::deadline(patience);
        self.wire.send(&question(asked))?;
        let mut directories = vec![];
        loop {
            match self.wire.events.recv_timeout(time::left(deadline)) {
                // An error with another id is about an earlier question, for which we stopped waiting.
                Ok(Event::Frame(Frame::Error { id, error })) if id.is_none_or(|id| id == asked) => return Err(error),
                Ok(Event::Closed(Some(error))) => return Err(error),
                Ok(Event::Bad(bad)) => return Err(bad.error),
                Ok(Event::Frame(Frame::Ping)) => self.wire.send(&Frame::Pong)?,
                Ok(Event::Frame(Frame::Directory(directory))) if directories.len() < 256 => directories.push(directory),
                Ok(Event::Frame(frame @ (Frame::Answer { id, .. } | Frame::Introduction { id, .. })))
                    if id == asked =>
                {
                    return Ok(Some((frame, directories)));
                }
                Ok(Event::Closed(None)) => return Err(unreachable("the peer hung up before it answered")),
                _ if time::left(deadline).is_zero() => return Ok(None),
                _ => {}
            }
        }
    }

    /// Asks a question that the peer answers by introducing itself.
    pub(crate) fn ask_introduction(
        &self,
        node: &Node,
        question: impl FnOnce(MessageId) -> Frame,
    ) -> Result<Introduction> {
        match self.ask(node.limits().connect, question)?.ok_or_else(no_answer)?.0 {
            Frame::Introduction { introduction, .. } => Ok(introduction),
            _ => Err(unreachable("the peer did not introduce itself")),
        }
    }

    /// Brings our list of the peer's agents up to date.
    pub(crate) fn fetch_directory(&self, node: &Node, peer: &NodeName) -> Result<()> {
        // The peer looks for its chats first, which may take longer than connecting.
        let has_listed = self.fetch_directory_within(node, peer, node.limits().link_silence)?;
        if has_listed { Ok(()) } else { Err(no_answer()) }
    }

    /// Returns whether the peer has listed its agents in time.
    pub(crate) fn fetch_directory_within(&self, node: &Node, peer: &NodeName, patience: Duration) -> Result<bool> {
        let discover = |id| Frame::Call(Call { request: Request::Discover { beyond: false, name: None }, id });
        let answer = self.ask(patience, discover)?;
        let has_listed = answer.is_some();
        let caller = Caller { peer: peer.clone(), is_owner: false };
        for directory in answer.into_iter().flat_map(|(_, directories)| directories) {
            // The list of a node behind the peer is refused if we have not accepted that node, which is not the peer's fault.
            node.directory().take_agent_list(&caller, directory).ok();
        }
        node.directory().note_release(peer, &self.theirs.version, &self.theirs.features)?;
        node.directory().saw_peer(peer)?;
        Ok(has_listed)
    }
}

fn no_answer() -> Error {
    unreachable("the peer did not answer")
}
