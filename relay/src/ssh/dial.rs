//! Reaching a machine: through its proxies, past its host key, to a logged-in connection.

use axiowl_core::{Error, text};

use super::{
    client::Handle,
    config::{self, Host},
    dialler::Dialler,
    login::Keys,
    runtime::Background,
};
use crate::{
    address::Address,
    failure::{DialError, Step},
};

/// The most machines on a route. It is enough for any real chain of bastions, and stops a chain that loops.
const MOST_HOPS: usize = 8;

/// A logged-in connection.
pub(crate) struct Login {
    pub(super) host: Host,
    pub(super) handle: Handle,
    pub(super) used_our_key: bool,
    /// The bastions on the way, which must stay open.
    _earlier: Vec<Handle>,
    pub(super) runtime: Background,
}

impl Dialler<'_> {
    pub(crate) fn login(&mut self, address: &Address, keys: &Keys) -> Result<Login, DialError> {
        let _span = tracing::info_span!("dial", to = %address).entered();
        let mut hops = self.route(address).map_err(|error| DialError::new(Step::NameLookup, error))?;
        let runtime = Background::new().map_err(|error| DialError::new(Step::Tcp, error.into()))?;
        let target = hops.remove(0);
        let mut vouched = self.host_keys.clone();
        let reached = runtime.handle.block_on(async {
            let mut earlier: Vec<Handle> = vec![];
            for bastion in hops.iter().rev() {
                let (mut handle, banner) = self.handshake(bastion, earlier.last(), false, &mut vouched).await?;
                self.authenticate(&mut handle, banner, bastion, &Keys::Users { first: None, then_ours: false }).await?;
                earlier.push(handle);
            }
            let (mut handle, banner) = self.handshake(&target, earlier.last(), true, &mut vouched).await?;
            tracing::debug!(host = %target, "its host key is trusted");
            let used_our_key = self.authenticate(&mut handle, banner, &target, keys).await?;
            tracing::debug!(used_our_key, "logged in");
            Ok::<_, DialError>((handle, earlier, used_our_key))
        });
        let (handle, earlier, used_our_key) =
            reached.map_err(|failure| failure.fill("DESTINATION", &text::shell_word(&address.to_string())))?;
        Ok(Login { host: target, handle, used_our_key, _earlier: earlier, runtime })
    }

    /// The machines on the way, from the destination back to the first bastion.
    pub(super) fn route(&self, address: &Address) -> axiowl_core::Result<Vec<Host>> {
        let mut hops = vec![config::resolve(self.node, address)?];
        // As with `ssh`, only the first host in a list of jumps may have a ProxyJump of its own.
        while let Some(jumps) = hops.last().map(Host::jumps).transpose()?.filter(|jumps| !jumps.is_empty()) {
            if hops.len() + jumps.len() > MOST_HOPS {
                return Err(Error::invalid(format!("the ProxyJump chain of {address} loops or is too long"))
                    .hint("give the bastion a Host block with `ProxyJump none`"));
            }
            for jump in jumps.iter().rev() {
                hops.push(config::resolve(self.node, jump)?);
            }
        }
        Ok(hops)
    }
}
