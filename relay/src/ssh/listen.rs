//! An SSH server for machines that have none. It admits trusted nodes' keys, and runs the relay and nothing else.

use std::{net::SocketAddr, process::Stdio, sync::Arc, time::Duration};

use axiowl_core::{Error, Node, NodeName, NodeRow, Reason, Result};
use russh::{
    Channel, ChannelId, MethodKind, Pty,
    keys::PublicKey,
    server::{self, Auth, ChannelOpenHandle, Msg, PublicKeyOffer, Session, VerifiedPublicKey},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
};

use super::runtime::Background;
use crate::{node_key, pairing};

const MOST_PENDING_LOGINS: usize = 64;
/// A user's agent may offer many keys before the node's own.
const MOST_KEYS_TRIED: usize = 20;

/// Listens until it is dropped.
pub struct Listener {
    address: SocketAddr,
    _runtime: Background,
}

impl Listener {
    pub fn start(node: &Node, address: SocketAddr) -> Result<Self> {
        let mut config = server::Config::default();
        config.keys = vec![node_key::private_key(node)?];
        config.methods = [MethodKind::PublicKey].as_slice().into();
        config.max_auth_attempts = MOST_KEYS_TRIED;
        // Keys cannot be guessed, so a refusal need not be slow.
        config.auth_rejection_time = Duration::from_millis(10);
        config.inactivity_timeout = Some(node.limits().link_silence.saturating_mul(2));
        config.max_channels = 4;

        let runtime = Background::new()?;
        let socket = runtime.handle.block_on(TcpListener::bind(address)).map_err(|error| {
            Error::new(Reason::IoError, format!("cannot listen on {address}: {error}"))
                .hint("stop what listens there, or pass another ADDRESS to --listen")
        })?;
        let address = socket.local_addr()?;
        let node = node.clone();
        let config = Arc::new(config);
        runtime.handle.spawn(async move {
            let pending = Arc::new(Semaphore::new(MOST_PENDING_LOGINS));
            loop {
                match (socket.accept().await, Arc::clone(&pending).try_acquire_owned()) {
                    (Ok((stream, _)), Ok(permit)) => {
                        drop(tokio::spawn(serve(node.clone(), Arc::clone(&config), stream, permit)))
                    }
                    // Too many logins are pending, so this connection is closed.
                    (Ok(_), Err(_)) => {}
                    // Out of file descriptors, most likely; some will be free soon.
                    (Err(_), _) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(Self { address, _runtime: runtime })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// Serves one connection. `permit` counts it among the pending logins until it has logged in or timed out.
async fn serve(
    node: Node,
    config: Arc<server::Config>,
    stream: TcpStream,
    permit: OwnedSemaphorePermit,
) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    // russh runs the connection in a task of its own; shutting the socket is what ends that.
    let stream = stream.into_std()?;
    let socket = stream.try_clone()?;
    let patience = node.limits().connect;
    let (logged_in, login) = oneshot::channel();
    let visitor = Visitor { node, key: None, channel: None, logged_in: Some(logged_in) };
    let stream = TcpStream::from_std(stream)?;
    let admitted = tokio::time::timeout(patience, async {
        let session = server::run_stream(config, stream, visitor).await.ok()?;
        login.await.ok().map(|()| session)
    });
    let session = admitted.await.ok().flatten();
    drop(permit);
    if let Some(session) = session {
        session.await.ok();
    }
    socket.shutdown(std::net::Shutdown::Both)
}

/// One client's connection to the listener.
struct Visitor {
    node: Node,
    key: Option<PublicKey>,
    channel: Option<Channel<Msg>>,
    logged_in: Option<oneshot::Sender<()>>,
}

impl Visitor {
    /// The trusted peer that has this key. The registry is read each time, so that `node trust` and `node remove` take
    /// effect at once.
    fn peer_with(&self, key: &PublicKey) -> Option<NodeName> {
        let key = Some(node_key::to_line(key));
        self.node
            .directory()
            .node_rows()
            .ok()?
            .into_iter()
            .find(|row| row.trusted && row.public_key == key)
            .map(|row| row.node_id)
    }

    fn verdict(&self, key: &PublicKey) -> Auth {
        let only_keys = Some([MethodKind::PublicKey].as_slice().into());
        self.peer_with(key)
            .map_or(Auth::Reject { proceed_with_methods: only_keys, partial_success: false }, |_| Auth::Accept)
    }

    /// Starts the relay as sshd would, in a process of its own.
    fn start_relay(&self, peer: &NodeName, channel: Channel<Msg>) -> std::io::Result<()> {
        let mut command = tokio::process::Command::from(self.node.environment().worker());
        command.args(["relay-session", "--stdio", "--peer", peer.as_str()]);
        let mut relay = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut stdin, mut stdout) =
            relay.stdin.take().zip(relay.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
        let (mut incoming, outgoing) = channel.split();
        tokio::spawn(async move { tokio::io::copy(&mut Box::pin(incoming.make_reader()), &mut stdin).await });
        tokio::spawn(async move {
            tokio::io::copy(&mut stdout, &mut Box::pin(outgoing.make_writer())).await.ok();
            drop(stdout);
            let status = relay.wait().await.ok().and_then(|status| status.code()).unwrap_or(1);
            outgoing.exit_status(status.unsigned_abs()).await.and(outgoing.eof().await).and(outgoing.close().await)
        });
        Ok(())
    }
}

/// Whatever is not handled here, such as forwarding, russh refuses.
impl server::Handler for Visitor {
    type Error = russh::Error;

    async fn auth_publickey_offered(&mut self, _: &str, offer: PublicKeyOffer<'_>) -> Result<Auth, Self::Error> {
        Ok(self.verdict(offer.public_key))
    }

    async fn auth_publickey(&mut self, _: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Self::Error> {
        self.key = Some(key.public_key.clone());
        Ok(self.verdict(key.public_key))
    }

    async fn auth_succeeded(&mut self, _: &mut Session) -> Result<(), Self::Error> {
        let peer = self.key.as_ref().and_then(|key| self.peer_with(key)).map(tracing::field::display);
        tracing::info!(target: "events", event = "listener_login", peer);
        self.logged_in.take().map(|logged_in| logged_in.send(()));
        Ok(())
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        self.channel = Some(channel);
        reply.accept().await;
        Ok(())
    }

    async fn exec_request(&mut self, id: ChannelId, command: &[u8], session: &mut Session) -> Result<(), Self::Error> {
        let peer = self
            .key
            .as_ref()
            .and_then(|key| self.peer_with(key))
            .filter(|_| command.ends_with(b"relay-session --stdio"));
        match peer.zip(self.channel.take_if(|channel| channel.id() == id)) {
            Some((peer, channel)) => session.channel_success(id).and_then(|()| Ok(self.start_relay(&peer, channel)?)),
            None => session.channel_failure(id),
        }
    }

    async fn shell_request(&mut self, id: ChannelId, session: &mut Session) -> Result<(), Self::Error> {
        session.channel_failure(id)
    }

    async fn subsystem_request(&mut self, id: ChannelId, _: &str, session: &mut Session) -> Result<(), Self::Error> {
        session.channel_failure(id)
    }

    async fn pty_request(
        &mut self,
        id: ChannelId,
        _: &str,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: &[(Pty, u32)],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_failure(id)
    }
}

/// Lets a node's key log in to our listener. A node that is new here gets what `node add` over SSH would give it.
pub fn trust(node: &Node, peer: &NodeName, key: &str, replace: bool) -> Result<NodeRow> {
    let key = node_key::parse_public_key(key)?;
    let rows = node.directory().node_rows()?;
    let known = node.directory().peer(peer).ok();
    pairing::check_same_node(known.as_ref(), &key, replace, node.name())
        .map_err(|error| error.hint("if this one takes its place, pass --replace; otherwise give it another name"))?;
    if let Some(other) = rows.iter().find(|row| row.public_key.as_ref() == Some(&key) && !row.is_called(peer)) {
        return Err(Error::invalid(format!("that is the key of {}", other.node_id)).hint("trust it under that name"));
    }
    node.set_name(node.name())?.directory().upsert_peer(peer, |row| {
        if known.is_none() {
            row.grant_everything();
        }
        row.public_key = Some(key);
        row.trusted = true;
        row.via = None;
        Ok(())
    })
}
