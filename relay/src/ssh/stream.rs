//! The bytes to an SSH server: through a bastion, a ProxyCommand, or TCP.

use std::{pin::Pin, process::Stdio};

use axiowl_core::{os, text};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};

use super::{
    DialError, Step,
    config::Host,
    dial::{Dialler, Handle},
};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

impl Dialler<'_> {
    pub(super) async fn stream(
        &self,
        host: &Host,
        through: Option<&Handle>,
    ) -> Result<Pin<Box<dyn Stream>>, DialError> {
        let unreached = |cause: &dyn std::fmt::Display| {
            let hint = "check that it is up and that its SSH server listens on that port";
            DialError::at(
                Step::Tcp,
                format!("{host} cannot be reached: {}", text::excerpt(&cause.to_string(), 200)),
                hint,
            )
        };
        if let Some(bastion) = through {
            let opening = bastion.channel_open_direct_tcpip(host.name.clone(), host.port.into(), "127.0.0.1", 0);
            let channel = timeout(self.patience(), opening).await.map_err(|error| unreached(&error))?;
            return Ok(Box::pin(
                channel.map_err(|error| unreached(&format!("the bastion says: {error}")))?.into_stream(),
            ));
        }
        if let Some(line) = host.proxy_command() {
            let mut command =
                tokio::process::Command::from(os::command_of_line(&line, self.node.environment().variable("SHELL")));
            // A link has few variables of its own, and a proxy may need the user's, such as a cloud profile and a PATH.
            command.env_clear().envs(&self.node.environment().variables);
            if self.terminal.is_none() {
                command.envs(self.node.providers().terminal_variables());
            }
            command.kill_on_drop(true);
            let stderr = if self.terminal.is_some() { Stdio::inherit() } else { Stdio::null() };
            let mut proxy = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(stderr)
                .spawn()
                .map_err(|error| unreached(&format!("its ProxyCommand did not start: {error}")))?;
            let pipes = proxy
                .stdout
                .take()
                .zip(proxy.stdin.take())
                .ok_or_else(|| unreached(&"its ProxyCommand has no pipes"))?;
            tokio::spawn(async move { proxy.wait().await });
            return Ok(Box::pin(tokio::io::join(pipes.0, pipes.1)));
        }
        let found = timeout(self.patience(), tokio::net::lookup_host((host.name.as_str(), host.port))).await;
        let addresses: Vec<_> =
            found.unwrap_or_else(|late| Err(late.into())).map(Iterator::collect).map_err(|error| {
                let hint = "check the spelling, the network, and HostName in ~/.ssh/config";
                DialError::at(Step::NameLookup, format!("the name {} was not found: {error}", host.name), hint)
            })?;
        let mut failure = unreached(&"it has no address");
        // An address that swallows packets, as IPv6 often does, must leave time for the next.
        let each = self.patience() / addresses.len().clamp(1, 3) as u32;
        for address in addresses {
            match timeout(each, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(socket) => {
                    return socket.set_nodelay(true).map(|()| Box::pin(socket) as _).map_err(|error| unreached(&error));
                }
                Err(error) => failure = unreached(&error),
            }
        }
        Err(failure)
    }
}
