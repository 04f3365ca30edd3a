//! Migration from format 1, which kept each message in a file under `spool/`. Nothing outside this folder knows that
//! format.
//!
//! Processes of the earlier release may still run. So the spool is moved away, and a file takes its name, which makes
//! all their writes fail. The exception is an old worker that is in the middle of a delivery: it is left a small spool,
//! the remnant, in which it can record the outcome. Each step can be repeated, so the next command recovers from a kill
//! at any point.

mod format_1;
mod spool;

use std::path::Path;

use uuid::Uuid;

use self::{format_1::MessageFile, spool::Spool};
use crate::{
    model::{Destination, Result},
    os::{self, Lock, Signal, failpoint},
    store::{Root, Store, Topic},
};

const SPOOL: &str = "spool";
/// Holds each spool that was moved away, until all in it is in the store.
const MOVED: &str = "spool.moved";
const FENCE: &str = "The messages are in store.sqlite3. This file keeps an older AxiOwl from storing any here.\n";
/// The file that marks a spool as the remnant, which holds only the messages that old workers are delivering.
const REMNANT_MARK: &str = "remnant";
const MESSAGES_IN_A_COMMIT: usize = 2000;

/// Imports the spool if the root has one of format 1. `registries` is then called, to move the registries'
/// fast-changing columns into the store.
pub(crate) fn run(store: &Store, registries: impl FnOnce() -> Result<()>) -> Result<()> {
    let root = &store.root;
    let spool = root.join(SPOOL);
    let moved = root.join(MOVED);
    if !spool.is_dir() && !moved.exists() {
        return Ok(());
    }
    let _lock = root.lock("format")?;
    let busy = busy_queues(root)?;
    // Repeat if needed: an old process may create the folder again between the move and the arrival of its successor.
    while !(spool.is_file() || (spool.join(REMNANT_MARK).exists() && !busy.is_empty())) {
        move_away(root, &busy)?;
    }
    if moved.exists() {
        // Wake the old processes, so that they find their spool gone and exit. The new ones would take a ring on their
        // `Background` bell for `shutdown`.
        for listener in root.listeners().iter().filter(|it| it.topic != Topic::Background.to_string()) {
            listener.ring(Signal::Wake);
        }
        let mut names = os::list(&moved)?;
        names.sort();
        names.iter().try_for_each(|name| import(store, &Spool::read(moved.join(name))?, |_| true))?;
        registries()?;
        failpoint::step!("imported");
        // Rename before deleting. If a half-deleted spool were imported again, its messages would seem to have left
        // their queues.
        let rubbish = root.join("runtime").join(Uuid::new_v4().to_string());
        os::rename(&moved, &rubbish)?;
        os::sync_folder(root.path())?;
        fs_err::remove_dir_all(rubbish).ok();
        tracing::info!(target: "events", event = "migrated", from = 1);
    }
    if spool.is_dir() {
        let remnant = Spool::read(spool)?;
        let is_free = |file: &MessageFile| !busy.contains(&file.envelope.queue);
        import(store, &remnant, is_free)?;
        for path in &remnant.files {
            if MessageFile::read(path).is_ok_and(|file| file.is_some_and(|it| is_free(&it))) {
                fs_err::remove_file(path)?;
            }
        }
    }
    Ok(())
}

/// Returns once no worker of the earlier release serves this chat, and all that it recorded is in the store.
pub(crate) fn wait_for_old_worker(store: &Store, queue: &Destination) -> Result<()> {
    if store.root.join(SPOOL).is_dir() {
        drop(Lock::wait_without_limit(&store.root.lock_path(&format!("{queue}.drain")))?);
    }
    run(store, || Ok(()))
}

/// The chats whose old workers still run.
fn busy_queues(root: &Root) -> Result<Vec<Destination>> {
    let locks = os::list(&root.lock_path(""))?.into_iter().filter(|name| os::is_locked(&root.lock_path(name)));
    let queues = locks.filter_map(|name| name.strip_suffix(".drain")?.parse().ok());
    Ok(queues.filter(|queue| matches!(queue, Destination::Chat(_))).collect())
}

/// Moves the spool into `MOVED`. Its successor is the fence file or, while old workers are busy, a remnant.
fn move_away(root: &Root, busy: &[Destination]) -> Result<()> {
    let spool = root.join(SPOOL);
    let successor = root.join("runtime/spool");
    let removed = if successor.is_dir() { fs_err::remove_dir_all(&successor) } else { fs_err::remove_file(&successor) };
    os::optional(removed)?;
    match busy.is_empty() || !spool.exists() {
        true => os::replace(&successor, FENCE.as_bytes())?,
        false => make_remnant(&Spool::read(spool.clone())?, &successor, busy)?,
    }
    os::create_folders(&root.join(MOVED))?;
    let name = format!("{:04}", os::list(&root.join(MOVED))?.len());
    failpoint::step!("before the spool moves");
    os::optional(os::rename(&spool, &root.join(MOVED).join(name)))?;
    failpoint::step!("spool moved");
    os::rename(&successor, &spool).or_else(|error| if spool.is_dir() { Ok(()) } else { Err(error) })?;
    os::sync_folder(&root.join(MOVED))?;
    Ok(os::sync_folder(root.path())?)
}

/// Builds the remnant, with a hard link to each message that is being delivered. A file blocks the name of each other
/// folder that an old process could store a message in.
fn make_remnant(spool: &Spool, remnant: &Path, busy: &[Destination]) -> Result<()> {
    for path in busy.iter().flat_map(|queue| spool.queued_in(queue)) {
        let (Some(file), Ok(place)) = (MessageFile::read(&path)?, path.strip_prefix(&spool.folder)) else { continue };
        if file.is_in_flight() {
            os::in_folder(&remnant.join(place), |link| fs_err::hard_link(&path, link))?;
        }
    }
    let shards = (0..=u8::MAX).map(|shard| format!("messages/{shard:02x}"));
    let peers = os::list(&spool.folder.join("queues"))?.into_iter().filter(|name| name.starts_with("node-"));
    let blocked = shards.chain(peers.map(|peer| format!("queues/{peer}/waiting"))).chain([REMNANT_MARK.into()]);
    Ok(blocked.map(|name| remnant.join(name)).filter(|path| !path.exists()).try_for_each(|path| os::touch(&path))?)
}

fn import(store: &Store, spool: &Spool, is_wanted: impl Fn(&MessageFile) -> bool) -> Result<()> {
    let mut order = vec![];
    for path in &spool.files {
        match MessageFile::read(path)? {
            Some(file) if is_wanted(&file) => order.push((file.import_order(), path)),
            Some(_) => {}
            None => keep_damaged(store, path)?,
        }
    }
    order.sort();
    let mut order: Vec<_> = order.into_iter().map(|(_, path)| path).collect();
    spool.restore_queue_order(&mut order);
    for paths in order.chunks(MESSAGES_IN_A_COMMIT) {
        store.write(|tx| {
            paths.iter().try_for_each(|path| spool.seal(path)?.map_or(Ok(()), |file| spool.import(tx, file, path)))
        })?;
        failpoint::step!("some imported");
    }
    let damaged = spool.folder.join("damaged");
    os::list(&damaged)?.iter().try_for_each(|name| keep_damaged(store, &damaged.join(name)))?;
    store.write(|tx| spool.import_marks(tx))
}

fn keep_damaged(store: &Store, path: &Path) -> Result<()> {
    Ok(os::replace(&store.damaged_folder().join(path.file_name().unwrap_or_default()), &fs_err::read(path)?)?)
}

/// For fuzzing: whatever a message file holds, sealing it must not change what is read from it.
#[cfg(any(test, feature = "fuzz"))]
pub fn message_file(bytes: &[u8]) -> Result<()> {
    let read = |bytes: &[u8]| MessageFile::parse(bytes).map(|file| (file.envelope.id, file.is_in_flight()));
    let whole = bytes.get(..bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)).unwrap_or_default();
    if !whole.ends_with(format_1::SEAL) {
        assert_eq!(read(&[whole, br#"{"at":"20"#, format_1::SEAL].concat()), read(whole));
    }
    Ok(())
}
