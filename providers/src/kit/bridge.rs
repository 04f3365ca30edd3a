//! Talking to our own plugin or extension inside a vendor's process. `bridge.mjs` is the other end.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    time::Instant,
};

use axiowl_core::{os, provider::Host, time};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::files;

const SHARED: &str = include_str!("bridge.mjs");
/// How the line ends that imports it.
const IMPORT: &str = r#" from "../kit/bridge.mjs";"#;
const LONGEST_ANSWER: u64 = 4 << 20;

fn folder(host: &Host) -> PathBuf {
    host.runtime_folder().join("bridges")
}

/// `bridge.mjs` for plugins that register in `folder`. They find `settings` under that name, besides `bridges`.
pub(crate) fn module(folder: &Path, mut settings: Value) -> String {
    settings["bridges"] = json!(folder.to_string_lossy());
    SHARED.replace("JSON.parse(\"{}\")", &settings.to_string())
}

/// A plugin's source as one file that needs no other.
pub(crate) fn script(host: &Host, source: &str, settings: Value) -> String {
    // A vendor may take every export of the file for a plugin.
    let shared = module(&folder(host), settings).replace("\nexport ", "\n");
    source.lines().flat_map(|line| [if line.ends_with(IMPORT) { &shared } else { line }, "\n"]).collect()
}

/// A running plugin.
pub(crate) struct Bridge {
    pub process_id: u32,
    address: PathBuf,
    socket: PathBuf,
}

/// The plugins that have said where they listen. One whose process has gone is forgotten.
pub(crate) fn all(host: &Host) -> Vec<Bridge> {
    all_in(&folder(host))
}

/// The same, for a plugin that serves several providers and so has a folder of its own.
pub(crate) fn all_in(folder: &Path) -> Vec<Bridge> {
    let addresses = os::list(folder).unwrap_or_default().into_iter().filter(|name| name.ends_with(".address"));
    let live = addresses.filter_map(|name| {
        let address = folder.join(&name);
        let socket = PathBuf::from(fs_err::read_to_string(&address).ok()?);
        let bridge = Bridge { process_id: name.split('-').next()?.parse().ok()?, address, socket };
        if os::Process::with_id(bridge.process_id).is_some() {
            return Some(bridge);
        }
        bridge.forget();
        None
    });
    live.collect()
}

/// A connection on which nothing has been sent yet, so that failing to get one is safe to retry.
pub(crate) struct Connection(os::Socket);

impl Bridge {
    pub(crate) fn connect(&self, deadline: Instant) -> io::Result<Connection> {
        os::connect(&self.socket, time::left(deadline)).map(Connection).inspect_err(|error| {
            // Its process was killed, and another has its id now, as after a restart of the machine.
            if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) {
                self.forget();
            }
        })
    }

    /// What the plugin last gave to `announce`.
    pub(crate) fn state<T: DeserializeOwned>(&self) -> Option<T> {
        files::read_json(&self.address.with_extension("state"))
    }

    fn forget(&self) {
        for extension in ["sock", "state", "scratch", "address"] {
            fs_err::remove_file(self.address.with_extension(extension)).ok();
        }
    }

    pub(crate) fn ask(&self, request: &Value, deadline: Instant) -> io::Result<Value> {
        self.connect(deadline)?.ask(request)
    }
}

impl Connection {
    /// One line each way. What the plugin's handler threw comes back as `{"error": …}`.
    pub(crate) fn ask(mut self, request: &Value) -> io::Result<Value> {
        self.0.write_all(format!("{request}\n").as_bytes())?;
        let mut answer = String::new();
        BufReader::new(self.0.take(LONGEST_ANSWER)).read_line(&mut answer)?;
        Ok(serde_json::from_str(&answer)?)
    }
}
