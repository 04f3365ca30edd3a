//! Running a command on a logged-in connection, and the relay above all.

use std::{
    io::{Read, Write},
    sync::mpsc,
    time::Duration,
};

use axiowl_core::{Error, Node, Reason, text};
use russh::ChannelMsg;
use tokio::{io::AsyncWriteExt, time::timeout};
use tokio_util::io::SyncIoBridge;

use super::{DialError, Step, dial::Login};
use crate::{
    frame::{Frame, Hello},
    wire::Wire,
};

/// sshd runs commands without the login profile, so a user's own folders are off its PATH.
pub(crate) const PROGRAM_PLACES: [&str; 3] = ["axiowl", "~/.local/bin/axiowl", "~/.cargo/bin/axiowl"];
const PIPE_BYTES: usize = 256 << 10;
const STDERR_KEPT: usize = 2048;

/// A relay session that has exchanged hellos.
pub(crate) struct Connection {
    // Dropped first, so that its last frames still have a connection to leave by.
    pub wire: Wire,
    pub theirs: Hello,
    pub used_our_key: bool,
    _login: Login,
}

/// A remote command's streams.
pub(crate) struct Remote {
    pub stdout: Box<dyn Read + Send>,
    pub stdin: Box<dyn Write + Send>,
    pub exit: mpsc::Receiver<Exit>,
}

#[derive(Debug, Default)]
pub(crate) struct Exit {
    pub status: Option<u32>,
    pub stderr: String,
}

impl Exit {
    /// Shells say so with 127 or 126; cmd and PowerShell only in words.
    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self.status, Some(126 | 127 | 9009)) || self.stderr.contains("not recognized")
    }
}

impl Login {
    /// Dropping `stdin` ends the command's input.
    pub(crate) fn start(&self, command: &str, patience: Duration) -> Result<Remote, DialError> {
        let runtime = &self.runtime.1;
        let opening = async {
            let channel = self.handle.channel_open_session().await?;
            channel.exec(true, command).await.map(|()| channel)
        };
        let opened = runtime
            .block_on(async { timeout(patience, opening).await.unwrap_or(Err(russh::Error::ConnectionTimeout)) });
        let channel = opened.map_err(|error| {
            DialError::at(Step::Tcp, format!("{} would not start a command: {error}", self.host), "try again")
        })?;
        let (mut incoming, outgoing) = channel.split();
        let ((stdout, mut to_stdout), (stdin, from_stdin)) =
            (tokio::io::duplex(PIPE_BYTES), tokio::io::duplex(PIPE_BYTES));
        let (exited, exit) = mpsc::channel();
        runtime.spawn(async move {
            let (mut status, mut stderr) = (None, vec![]);
            while let Some(message) = incoming.wait().await {
                match message {
                    ChannelMsg::Data { data } if to_stdout.write_all(&data).await.is_err() => break,
                    ChannelMsg::ExtendedData { data, .. } => {
                        stderr.extend_from_slice(&data);
                        stderr.drain(..stderr.len().saturating_sub(STDERR_KEPT));
                    }
                    ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
                    ChannelMsg::Failure | ChannelMsg::Close => break,
                    _ => {}
                }
            }
            exited.send(Exit { status, stderr: String::from_utf8_lossy(&stderr).trim().into() }).ok();
        });
        runtime.spawn(async move {
            let mut from_stdin = tokio::io::BufReader::with_capacity(PIPE_BYTES, from_stdin);
            tokio::io::copy_buf(&mut from_stdin, &mut Box::pin(outgoing.make_writer())).await.ok();
            outgoing.eof().await.ok();
        });
        let bridge = |half| SyncIoBridge::new_with_handle(half, runtime.clone());
        Ok(Remote { stdout: Box::new(bridge(stdout)), stdin: Box::new(bridge(stdin)), exit })
    }

    /// Starts the relay, looking for the program unless its place is given, and exchanges hellos.
    pub(crate) fn relay(self, node: &Node, program: Option<&str>, visit: bool) -> Result<Connection, DialError> {
        let places = program.map_or(PROGRAM_PLACES.map(String::from).into(), |program| vec![text::shell_word(program)]);
        let (host, patience) = (self.host.to_string(), node.limits().connect);
        let hello = Frame::Hello(Hello::ours(node, visit).map_err(|error| DialError::new(Step::Protocol, error))?);
        for place in places {
            let remote = self.start(&format!("{place} relay-session --stdio"), patience)?;
            let wire = Wire::new(remote.stdout, remote.stdin, node.limits().frame_bytes);
            let mut noise = None;
            let greeted = wire.send(&hello).and_then(|()| {
                wire.hello(patience, |bad| {
                    noise = Some(bad.error.detail);
                    Ok(())
                })
            });
            let error = match greeted {
                Ok(theirs) => return Ok(Connection { wire, theirs, used_our_key: self.used_our_key, _login: self }),
                Err(error) => error,
            };
            let exit = remote.exit.try_recv().unwrap_or_default();
            if !exit.is_not_found() {
                return Err(DialError::new(Step::Protocol, not_a_relay(&host, error, noise, &exit)));
            }
        }
        Err(DialError::at(
            Step::Binary,
            format!("axiowl is not installed on {host}: it is not on the PATH, in ~/.local/bin or in ~/.cargo/bin"),
            "install it there, or run `axiowl node add DESTINATION --install`",
        ))
    }
}

fn not_a_relay(host: &str, error: Error, noise: Option<String>, exit: &Exit) -> Error {
    let stderr = Some(text::excerpt(&exit.stderr, 400)).filter(|stderr| !stderr.is_empty());
    let clues: Vec<String> = [Some(error.detail), noise, stderr].into_iter().flatten().collect();
    let detail = format!("the relay on {host} did not start: {}", clues.join("; "));
    let hint = "run `ssh DESTINATION axiowl relay-session --stdio` to see what it prints";
    Error::new(Reason::NodeUnreachable, detail).hint(error.hint.unwrap_or_else(|| hint.into()))
}
