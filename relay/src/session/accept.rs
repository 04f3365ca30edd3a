//! The accepting end of a session: `axiowl relay-session`.

use std::io::{Read, Write};

use axiowl_core::{Node, NodeName, Result, peer::Caller};

use super::{Role, Session};
use crate::{
    frame::{Frame, Hello},
    node_key,
    wire::Wire,
};

/// Serves one session until its input ends. Without `peer`, the other end is the account's owner.
pub fn accept(
    node: &Node,
    peer: Option<NodeName>,
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
) -> Result<()> {
    let mut wire = Wire::new(input, output, node.limits().frame_bytes);
    let hello = Hello::to(node, None, false).inspect_err(|error| drop(wire.refuse(None, error.clone())))?;
    let key = peer.is_none().then(|| node_key::public_key(node).ok()).flatten();
    wire.send(&Frame::Hello(Hello { key, ..hello }))?;
    let greeted = wire.hello(node.limits().link_silence, |bad| wire.refuse(bad.id, bad.error)).and_then(|theirs| {
        let name = peer.clone().unwrap_or_else(|| theirs.node.clone());
        // An owner who only visits is not admitted as a peer yet. They may be about to pair, which settles the names of
        // both nodes.
        let name = match peer.is_none() && theirs.visit {
            true => node.directory().peer(&name).map_or(name, |row| row.node_id),
            false => node.directory().admit(&name, peer.is_none())?.node_id,
        };
        Ok((Caller { peer: name, is_owner: peer.is_none() }, theirs))
    });
    let (caller, theirs) = greeted.inspect_err(|error| drop(wire.refuse(None, error.clone())))?;
    let name = caller.peer.clone();
    let (end, outbox) = Session::new(node, caller, Role::Accepting, theirs, &mut wire).run(None);
    // The outbox must be released before the hand-over. The wire is dropped too, because an outbox that arrived after
    // the session ended is still among its events.
    drop((outbox, wire));
    node.peers().hand_over(&name);
    end.map(drop)
}
