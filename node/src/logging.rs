//! Where `tracing` goes: the evidence logs, and with `-v` or `AXIOWL_LOG` standard error.
//!
//! An event whose target is the name of a log becomes a line of that log. Such lines hold ids and outcomes, never a
//! body or a secret.

use std::{
    fmt,
    io::{self, Read, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::OnceLock,
};

use axiowl_core::{Error, Node, Result, os, time};
use serde_json::{Map, Value, json};
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer,
    filter::{Targets, filter_fn},
    layer::{Context, SubscriberExt},
};

use crate::output::harmless;

const LOGS: [&str; 3] = ["events", "delivery", "create-lifecycle"];
const OLD_LOGS_KEPT: u32 = 3;

static FILES: OnceLock<Files> = OnceLock::new();

struct Files {
    folder: PathBuf,
    rotation_lock: PathBuf,
    most_bytes: u64,
}

/// Installs the subscriber and the panic hook. `filter` is the value of `AXIOWL_LOG`.
/// With `ends_at_panic`, a panic in any thread ends the process.
pub(crate) fn start(verbosity: u8, filter: Option<&str>, ends_at_panic: bool) -> Result<()> {
    let ours =
        |level: Level| Targets::new().with_targets(LOGS.into_iter().chain(["axiowl"]).map(|target| (target, level)));
    let shown = match (verbosity, filter) {
        (0, None) => None,
        (0, Some(filter)) => Some(filter.parse().map_err(|cause| {
            Error::invalid(format!("AXIOWL_LOG is not a filter: {cause}"))
                .hint("set it to a level such as `debug`, or to `TARGET=LEVEL,…`")
        })?),
        (1, _) => Some(ours(Level::DEBUG)),
        _ => Some(ours(Level::TRACE).with_default(Level::DEBUG)),
    };
    let evidence = Evidence.with_filter(filter_fn(|about| LOGS.contains(&about.target())));
    let stderr = shown.map(|shown| tracing_subscriber::fmt::layer().with_writer(|| Harmless).with_filter(shown));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(evidence).with(stderr)).ok();

    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // Only a literal panic message is logged, because a formatted one could quote a body.
        let place = panic.location().map(tracing::field::display);
        let detail = panic.payload().downcast_ref::<&str>();
        tracing::error!(target: "events", event = "panic", place, detail);
        print(panic);
        // The other threads would wait for this one forever. Another process recovers the work, as after a kill.
        if ends_at_panic {
            std::process::abort();
        }
    }));
    Ok(())
}

/// Starts writing the evidence logs in this node's root. Earlier events are not kept.
pub(crate) fn keep_evidence_in(node: &Node) {
    let folder = node.path("logs");
    let rotation_lock = node.path("runtime/locks/logs");
    FILES.get_or_init(|| Files { folder, rotation_lock, most_bytes: node.limits().log_bytes });
}

/// Standard error with control characters disarmed, because a line may quote what a peer has sent.
struct Harmless;

impl Write for Harmless {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(harmless(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The layer that writes each event to its log, as one line of JSON.
struct Evidence;

impl<S: Subscriber> Layer<S> for Evidence {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let Some(files) = FILES.get() else { return };
        let mut line =
            Line(Map::from_iter([("at".into(), json!(time::now())), ("pid".into(), std::process::id().into())]));
        // A field that has no value is written as null.
        line.0.extend(event.fields().map(|field| (field.name().into(), Value::Null)));
        event.record(&mut line);
        // A log that cannot be written must not stop the work that it describes.
        files.append(event.metadata().target(), &line.0.into()).ok();
    }
}

struct Line(Map<String, Value>);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }
}

impl Files {
    /// `age` is how many times the file has been rotated, so 0 is the current file.
    fn path(&self, log: &str, age: u32) -> PathBuf {
        self.folder.join(if age == 0 { format!("{log}.jsonl") } else { format!("{log}.{age}.jsonl") })
    }

    /// Rotates the log if it is full, and appends a line. That is a single write, so appending needs no lock.
    fn append(&self, log: &str, line: &Value) -> io::Result<()> {
        let is_full = || self.path(log, 0).metadata().is_ok_and(|file| file.len() >= self.most_bytes);
        if is_full()
            && let Some(_lock) = os::Lock::attempt(&self.rotation_lock)?
            && is_full()
        {
            for age in (0..OLD_LOGS_KEPT).rev() {
                os::optional(fs_err::rename(self.path(log, age), self.path(log, age + 1)))?;
            }
        }
        let mut file = os::in_folder(&self.path(log, 0), |path| {
            fs_err::File::options().create(true).read(true).append(true).open(path)
        })?;
        // A crash may have left a line unfinished, and the new line must not be joined to it.
        let mut last = [b'\n'];
        if file.seek(SeekFrom::End(-1)).is_ok() {
            file.read_exact(&mut last)?;
        }
        let start = if last == *b"\n" { "" } else { "\n" };
        file.write_all(format!("{start}{line}\n").as_bytes())
    }
}
