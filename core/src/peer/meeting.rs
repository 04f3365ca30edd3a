//! Recognising the node that calls under a peer's name: the one that we know, its replacement, or a clone of it.

use std::{thread, time::Duration};

use serde::{Deserialize, Serialize};

use super::Peers;
use crate::{
    model::{AgentKey, Destination, Error, Event, NodeName, Reason, Result, text},
    os::{self, Signal, time},
    store::{Mark, Topic},
};

/// How long to wait for an existing session to find that its connection is dead. The relay allows it two seconds.
const YIELD_TIMEOUT: Duration = Duration::from_secs(4);

/// What we know of a store that has called under a peer's name.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    /// The store that is in use, with the boot id of its machine, because a cloned virtual machine has the same store.
    Current(String),
    Replaced,
    Clone,
}

impl Peers<'_> {
    /// The id of this node's store, and the id of this boot of its machine.
    pub fn own_instance(&self) -> Result<(String, String)> {
        let boot = os::boot_id().map(|id| AgentKey::of("boot", id).to_string());
        Ok((self.0.store.instance()?, boot.unwrap_or_default()))
    }

    /// Records which store calls as `peer`, and refuses a clone. An unknown store is taken for the replacement of the
    /// known one. If the replaced store calls again, both exist, and the newer one is marked as a clone.
    pub fn check_instance(&self, peer: &NodeName, instance: &str, boot: &str) -> Result<()> {
        let queue = Destination::Peer(peer.clone());
        let instance = text::excerpt(instance, 64);
        let current = Standing::Current(text::excerpt(boot, 64));
        let known = self.0.store.read()?.marks::<Standing>(Mark::Instance, peer.as_str())?;
        match known.get(&instance).map(|(standing, _)| standing) {
            Some(standing) if *standing == current => return Ok(()),
            Some(Standing::Clone) => return Err(self.clone_of(peer)),
            Some(Standing::Replaced) => {}
            _ if known.is_empty() => {}
            _ => {
                // One node cannot run two stores or two boots at once. So if the existing session is still alive after
                // it has been asked to yield, the caller is a clone.
                self.0.root.ring(&Topic::Queue(queue.clone()), Signal::Yield);
                let deadline = time::deadline(YIELD_TIMEOUT);
                while self.0.directory.is_connected(peer) {
                    if time::left(deadline).is_zero() {
                        return Err(self.clone_of(peer));
                    }
                    thread::sleep(Duration::from_millis(20));
                }
            }
        }
        self.0.store.write(|tx| {
            let known = tx.marks::<Standing>(Mark::Instance, peer.as_str())?;
            let has_returned = matches!(known.get(&instance), Some((Standing::Replaced, _)));
            for (other, (standing, _)) in &known {
                if *other == instance || !matches!(standing, Standing::Current(_)) {
                    continue;
                }
                let demoted = if has_returned { Standing::Clone } else { Standing::Replaced };
                tx.set_mark(Mark::Instance, peer.as_str(), other, demoted)?;
                tx.announce_grants();
                for mut stored in tx.undecided(&queue)? {
                    tx.apply(&mut stored, Event::PeerReplaced)?;
                }
                tracing::warn!(target: "events", event = "peer_replaced", %peer, has_returned);
            }
            tx.set_mark(Mark::Instance, peer.as_str(), &instance, &current)
        })
    }

    /// Fails if the store at the other end of a running session has since been marked as a clone.
    pub fn check_not_clone(&self, peer: &NodeName, instance: &str) -> Result<()> {
        match self.0.store.read()?.mark(Mark::Instance, peer.as_str(), instance)? {
            Some((Standing::Clone, _)) => Err(self.clone_of(peer)),
            _ => Ok(()),
        }
    }

    fn clone_of(&self, peer: &NodeName) -> Error {
        let here = &self.0.root.name;
        Error::new(Reason::NotAllowed, format!("this root is a clone: another node calls {here} as {peer} too")).hint(format!(
            "start the second node from an empty root and run `axiowl node add`; if this one takes the other's place, run \
             `axiowl shutdown` on the other and `axiowl node remove {peer}` on {here}, then add it again"
        ))
    }
}
