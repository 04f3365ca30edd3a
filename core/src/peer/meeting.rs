//! Whether the node at the other end is the one that we knew: the same, its successor, or a clone of it.

use std::{thread, time::Duration};

use serde::{Deserialize, Serialize};

use super::Peers;
use crate::{
    model::{AgentKey, Destination, Error, Event, NodeName, Reason, Result, text},
    os::{self, Signal, time},
    store::{Mark, Topic},
};

/// How long a session that is up gets to find that its connection is dead. The relay gives it two seconds.
const YIELD_PATIENCE: Duration = Duration::from_secs(4);

/// What we know of a store that has called under a peer's name.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    /// With the boot of its machine, since a cloned virtual machine has the same store.
    Current(String),
    Replaced,
    Clone,
}

impl Peers<'_> {
    /// This node's store, and this boot of its machine.
    pub fn own_instance(&self) -> Result<(String, String)> {
        let boot = os::boot_id().map(|id| AgentKey::of("boot", id).to_string());
        Ok((self.0.store.instance()?, boot.unwrap_or_default()))
    }

    /// Refuses a clone. A new store is taken for the old one's successor, until that one calls again.
    pub fn meet(&self, peer: &NodeName, instance: &str, boot: &str) -> Result<()> {
        let (root, queue) = (&self.0.root, Destination::Peer(peer.clone()));
        let (instance, ours) = (text::excerpt(instance, 64), Standing::Current(text::excerpt(boot, 64)));
        let known = self.0.store.read()?.marks::<Standing>(Mark::Instance, peer.as_str())?;
        match known.get(&instance).map(|(standing, _)| standing) {
            Some(standing) if *standing == ours => return Ok(()),
            Some(Standing::Clone) => return Err(self.clone_of(peer)),
            Some(Standing::Replaced) => {}
            _ if known.is_empty() => {}
            _ => {
                // One machine cannot run two stores, or two boots, under one name at once.
                root.ring(&Topic::Queue(queue.clone()), Signal::Yield);
                let deadline = time::deadline(YIELD_PATIENCE);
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
            for (other, _) in known
                .iter()
                .filter(|(other, (standing, _))| **other != instance && matches!(standing, Standing::Current(_)))
            {
                tx.set_mark(
                    Mark::Instance,
                    peer.as_str(),
                    other,
                    if has_returned { Standing::Clone } else { Standing::Replaced },
                )?;
                tx.announce_grants();
                for mut stored in tx.undecided(&queue)? {
                    tx.apply(&mut stored, Event::PeerReplaced)?;
                }
                tracing::warn!(target: "events", event = "peer_replaced", %peer, has_returned);
            }
            tx.set_mark(Mark::Instance, peer.as_str(), &instance, &ours)
        })
    }

    /// For a session that is up: fails once its store has turned out to be a clone.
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
