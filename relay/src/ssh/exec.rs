//! Running a command on a logged-in connection.

use std::{fmt, sync::mpsc, time::Duration};

use axiowl_core::{os::Ending, text};
use russh::ChannelMsg;
use tokio::{io::AsyncWriteExt, time::timeout};
use tokio_util::io::SyncIoBridge;

use super::dial::Login;
use crate::{
    failure::{DialError, Step},
    machine::{Machine, Remote},
};

const PIPE_BYTES: usize = 256 << 10;
/// How many bytes from the end of a command's standard error are kept, to explain a failure.
const STDERR_KEPT: usize = 2048;

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.fmt(f)
    }
}

impl Machine for Login {
    fn start(&self, words: &[&str], patience: Duration) -> Result<Remote, DialError> {
        let runtime = &self.runtime.handle;
        let opening = async {
            let channel = self.handle.channel_open_session().await?;
            channel.exec(true, words.join(" ")).await.map(|()| channel)
        };
        let opened = runtime
            .block_on(async { timeout(patience, opening).await.unwrap_or(Err(russh::Error::ConnectionTimeout)) });
        let channel = opened.map_err(|error| {
            DialError::at(Step::Tcp, format!("{} would not start a command: {error}", self.host), "try again")
        })?;
        let (mut incoming, outgoing) = channel.split();
        let (stdout, mut to_stdout) = tokio::io::duplex(PIPE_BYTES);
        let (stdin, from_stdin) = tokio::io::duplex(PIPE_BYTES);
        let (ended, ending) = mpsc::channel();
        runtime.spawn(async move {
            let mut code = None;
            let mut stderr = vec![];
            while let Some(message) = incoming.wait().await {
                match message {
                    ChannelMsg::Data { data } if to_stdout.write_all(&data).await.is_err() => break,
                    ChannelMsg::ExtendedData { data, .. } => {
                        stderr.extend_from_slice(&data);
                        stderr.drain(..stderr.len().saturating_sub(STDERR_KEPT));
                    }
                    ChannelMsg::ExitStatus { exit_status } => code = Some(exit_status.into()),
                    ChannelMsg::Failure | ChannelMsg::Close => break,
                    _ => {}
                }
            }
            ended.send(Ending { code, stderr: String::from_utf8_lossy(&stderr).trim().into() }).ok();
        });
        runtime.spawn(async move {
            let mut from_stdin = tokio::io::BufReader::with_capacity(PIPE_BYTES, from_stdin);
            tokio::io::copy_buf(&mut from_stdin, &mut Box::pin(outgoing.make_writer())).await.ok();
            outgoing.eof().await.ok();
        });
        let bridge = |half| SyncIoBridge::new_with_handle(half, runtime.clone());
        Ok(Remote { stdout: Box::new(bridge(stdout)), stdin: Box::new(bridge(stdin)), ending, reaper: None })
    }

    fn by_hand(&self) -> String {
        format!("ssh {}", text::shell_word(&self.host.address.to_string()))
    }

    fn used_our_key(&self) -> bool {
        self.used_our_key
    }
}
