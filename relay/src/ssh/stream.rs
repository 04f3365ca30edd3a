//! Opening a byte stream to an SSH server: through a bastion, through a ProxyCommand, or over TCP.

use std::{fmt::Display, pin::Pin, process::Stdio};

use axiowl_core::{os, text};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};

use super::{client::Handle, config::Host, dialler::Dialler};
use crate::failure::{DialError, Step};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

fn unreached(host: &Host, cause: &dyn Display) -> DialError {
    let detail = format!("{host} cannot be reached: {}", text::excerpt(&cause.to_string(), 200));
    DialError::at(Step::Tcp, detail, "check that it is up and that its SSH server listens on that port")
}

impl Dialler<'_> {
    pub(super) async fn stream(
        &self,
        host: &Host,
        through: Option<&Handle>,
    ) -> Result<Pin<Box<dyn Stream>>, DialError> {
        if let Some(bastion) = through {
            let opening = bastion.channel_open_direct_tcpip(host.name.clone(), host.port.into(), "127.0.0.1", 0);
            let opened = timeout(self.patience(), opening).await.map_err(|error| unreached(host, &error))?;
            let channel = opened.map_err(|error| unreached(host, &format!("the bastion says: {error}")))?;
            return Ok(Box::pin(channel.into_stream()));
        }
        match host.proxy_command() {
            Some(line) => self.start_proxy(host, &line),
            None => self.connect_tcp(host).await,
        }
    }

    fn start_proxy(&self, host: &Host, line: &str) -> Result<Pin<Box<dyn Stream>>, DialError> {
        let shell = self.node.environment().variable("SHELL");
        let mut command = tokio::process::Command::from(os::command_of_line(line, shell));
        command.env_clear().envs(&self.node.environment().variables);
        // A worker has few variables of its own, and a proxy may need the user's, such as a cloud profile and a PATH.
        if self.terminal.is_none() {
            command.envs(self.node.providers().terminal_variables());
        }
        let stderr = if self.terminal.is_some() { Stdio::inherit() } else { Stdio::null() };
        command.kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        let mut proxy =
            command.spawn().map_err(|error| unreached(host, &format!("its ProxyCommand did not start: {error}")))?;
        let pipes = proxy.stdout.take().zip(proxy.stdin.take());
        let (stdout, stdin) = pipes.ok_or_else(|| unreached(host, &"its ProxyCommand has no pipes"))?;
        tokio::spawn(async move { proxy.wait().await });
        Ok(Box::pin(tokio::io::join(stdout, stdin)))
    }

    async fn connect_tcp(&self, host: &Host) -> Result<Pin<Box<dyn Stream>>, DialError> {
        let found = timeout(self.patience(), tokio::net::lookup_host((host.name.as_str(), host.port))).await;
        let addresses: Vec<_> =
            found.unwrap_or_else(|late| Err(late.into())).map(Iterator::collect).map_err(|error| {
                let hint = "check the spelling, the network, and HostName in ~/.ssh/config";
                DialError::at(Step::NameLookup, format!("the name {} was not found: {error}", host.name), hint)
            })?;
        let mut failure = unreached(host, &"it has no address");
        // The timeout is divided, so that an address that drops packets, as IPv6 often does, leaves time for the next.
        let each = self.patience() / addresses.len().clamp(1, 3) as u32;
        for address in addresses {
            match timeout(each, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(socket) => {
                    socket.set_nodelay(true).map_err(|error| unreached(host, &error))?;
                    return Ok(Box::pin(socket));
                }
                Err(error) => failure = unreached(host, &error),
            }
        }
        Err(failure)
    }
}
