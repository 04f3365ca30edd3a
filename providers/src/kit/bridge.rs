//! Talking to our own plugin or extension inside a vendor's process. `bridge.mjs` is the other end.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    time::Instant,
};

use axiowl_core::{os, provider::Host, time};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{files, scripts};

const SHARED: &str = include_str!("bridge.mjs");
/// The end of the line with which a plugin imports `bridge.mjs`.
const IMPORT: &str = r#" from "../kit/bridge.mjs";"#;
const LONGEST_ANSWER: u64 = 4 << 20;

pub(super) fn folder(host: &Host) -> PathBuf {
    host.runtime_folder().join("bridges")
}

/// The source of `bridge.mjs`, for plugins that register in `folder`. It exports `settings`, with that folder added
/// under the key `bridges`.
pub(crate) fn module(folder: &Path, mut settings: Value) -> String {
    settings["bridges"] = json!(folder.to_string_lossy());
    SHARED.replace("JSON.parse(\"{}\")", &settings.to_string())
}

/// A plugin's source, with `bridge.mjs` in the place of its import.
pub(crate) fn script(host: &Host, source: &str, settings: Value) -> String {
    scripts::inline(source, IMPORT, &module(&folder(host), settings))
}

/// A running plugin.
pub(crate) struct Bridge {
    pub process_id: u32,
    /// The file in which the plugin published its socket's path. Its other files differ only in their extension.
    address: PathBuf,
    socket: PathBuf,
}

/// This provider's running plugins. The files of a plugin whose process has ended are removed.
pub(crate) fn all(host: &Host) -> Vec<Bridge> {
    all_in(&folder(host))
}

/// Like `all`, for a plugin that serves several providers and so registers in a folder of its own.
pub(crate) fn all_in(folder: &Path) -> Vec<Bridge> {
    let addresses = os::list(folder).unwrap_or_default().into_iter().filter(|name| name.ends_with(".address"));
    let live = addresses.filter_map(|name| {
        let address = folder.join(&name);
        let socket = PathBuf::from(fs_err::read_to_string(&address).ok()?);
        let bridge = Bridge { process_id: name.split('-').next()?.parse().ok()?, address, socket };
        if os::Process::with_id(bridge.process_id).is_some() {
            return Some(bridge);
        }
        bridge.remove_files();
        None
    });
    live.collect()
}

/// A connection on which nothing has been sent yet. Connecting is a separate step, since a failure there is safe to
/// retry.
pub(crate) struct Connection(os::Socket);

impl Bridge {
    pub(crate) fn connect(&self, deadline: Instant) -> io::Result<Connection> {
        os::connect(&self.socket, time::left(deadline)).map(Connection).inspect_err(|error| {
            // The plugin's process was killed and another process now has its id, as happens after a reboot.
            if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) {
                self.remove_files();
            }
        })
    }

    /// What the plugin last gave to `announce`.
    pub(crate) fn state<T: DeserializeOwned>(&self) -> Option<T> {
        files::read_json(&self.address.with_extension("state"))
    }

    fn remove_files(&self) {
        for extension in ["sock", "state", "scratch", "resumed", "address"] {
            fs_err::remove_file(self.address.with_extension(extension)).ok();
        }
    }

    pub(crate) fn ask(&self, request: &Value, deadline: Instant) -> io::Result<Value> {
        self.connect(deadline)?.ask(request)
    }
}

impl Connection {
    /// Sends one line and reads one line. If the plugin's handler throws, the answer is `{"error": …}`.
    pub(crate) fn ask(mut self, request: &Value) -> io::Result<Value> {
        self.0.write_all(format!("{request}\n").as_bytes())?;
        let mut answer = String::new();
        BufReader::new(self.0.take(LONGEST_ANSWER)).read_line(&mut answer)?;
        Ok(serde_json::from_str(&answer)?)
    }
}
