//! Being told by the system when another program's file changes or its process ends, so that nothing need be polled.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
    thread,
};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use waitpid_any::WaitHandle;

use crate::os::{Process, Signs};

impl Signs {
    /// A change to a folder above a path counts too, since the path may have come or gone with it.
    fn include(&self, changed: &Path) -> bool {
        self.paths.iter().any(|path| changed.starts_with(path) || path.starts_with(changed))
    }
}

struct Subscriber {
    signs: Signs,
    on_sign: Box<dyn Fn() + Send + Sync>,
}

static SUBSCRIBERS: Mutex<Vec<Weak<Subscriber>>> = Mutex::new(vec![]);
/// The processes for whose end a thread of ours waits.
static AWAITED: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
/// All watches share one watcher, because Linux gives a user only 128.
static WATCHER: LazyLock<notify::Result<Mutex<RecommendedWatcher>>> = LazyLock::new(|| {
    // Only changes of content and of names count. The other kinds are also raised by our own reading.
    let kinds = EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_DATA | EventKindMask::MODIFY_NAME;
    let on_event = |event: notify::Result<Event>| {
        // An event without a path means that events were lost.
        let paths = event.map(|event| event.paths).unwrap_or_default();
        tell(|signs| paths.is_empty() || paths.iter().any(|path| signs.include(path)));
    };
    RecommendedWatcher::new(on_event, Config::default().with_event_kinds(kinds)).map(Mutex::new)
});

fn tell(is_concerned: impl Fn(&Signs) -> bool) {
    let subscribers = SUBSCRIBERS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    subscribers.iter().filter_map(Weak::upgrade).filter(|it| is_concerned(&it.signs)).for_each(|it| (it.on_sign)());
}

/// Calls back, from another thread, at each of its signs until it is dropped.
pub(crate) struct Watch {
    _subscriber: Arc<Subscriber>,
    /// `false` if the system refused to watch something, so that the caller has to look for itself now and then.
    pub is_complete: bool,
}

impl Watch {
    pub(crate) fn new(signs: impl FnOnce() -> Signs, on_sign: impl Fn() + Send + Sync + 'static) -> Self {
        let signs = signs();
        let (watched, paths): (Vec<_>, Vec<_>) = signs.paths.iter().filter_map(|path| resolve(path)).unzip();
        let subscriber = Arc::new(Subscriber { signs: Signs { paths, ..signs }, on_sign: Box::new(on_sign) });
        let mut subscribers = SUBSCRIBERS.lock().unwrap_or_else(PoisonError::into_inner);
        subscribers.retain(|it| it.strong_count() > 0);
        subscribers.push(Arc::downgrade(&subscriber));
        drop(subscribers);

        let refused_paths = watched.iter().filter(|path| !watch_path(path)).count();
        let refused_processes = subscriber.signs.processes.iter().filter(|id| !await_end(**id)).count();
        tracing::debug!(signs = ?subscriber.signs, refused_paths, refused_processes, "watching");
        Self { _subscriber: subscriber, is_complete: refused_paths + refused_processes == 0 }
    }
}

/// The part of a path that exists, and the whole path. Both are without symbolic links, as events will name them.
fn resolve(path: &Path) -> Option<(PathBuf, PathBuf)> {
    path.ancestors().find_map(|part| {
        let existing = part.canonicalize().ok()?;
        let whole = existing.iter().chain(path.strip_prefix(part).ok()?).collect();
        Some((existing, whole))
    })
}

fn watch_path(path: &Path) -> bool {
    let Ok(watcher) = &*WATCHER else { return false };
    let mut watcher = watcher.lock().unwrap_or_else(PoisonError::into_inner);
    // Only a file's folder shows that the file was replaced. On macOS, only the file itself shows that it has grown.
    let folder = path.parent().filter(|_| path.is_file());
    folder.into_iter().chain([path]).all(|path| watcher.watch(path, RecursiveMode::NonRecursive).is_ok())
}

/// Has a thread wait for a process to end, unless one does already. Returns `false` if the system will not tell.
fn await_end(id: u32) -> bool {
    let mut awaited = AWAITED.lock().unwrap_or_else(PoisonError::into_inner);
    if awaited.contains(&id) {
        return true;
    }
    let tell_of_end = move || tell(|signs| signs.processes.contains(&id));
    let Ok(mut handle) = WaitHandle::open(id.cast_signed()) else {
        let has_ended = Process::with_id(id).is_none();
        if has_ended {
            tell_of_end();
        }
        return has_ended;
    };
    let wait = move || {
        handle.wait().ok();
        AWAITED.lock().unwrap_or_else(PoisonError::into_inner).remove(&id);
        tell_of_end();
    };
    thread::Builder::new().spawn(wait).is_ok() && awaited.insert(id)
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use super::*;

    #[track_caller]
    fn is_told(signs: Signs, change: impl FnOnce()) {
        let (sender, told) = mpsc::channel();
        let watch = Watch::new(|| signs, move || _ = sender.send(()));
        change();
        assert!(watch.is_complete && told.recv_timeout(Duration::from_secs(60)).is_ok());
    }

    #[test]
    fn a_file_is_watched_before_it_exists_and_after_it_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/file");
        let signs = || Signs::default().with_paths([path.clone()]);
        is_told(signs(), || crate::os::overwrite(&path, b"one").unwrap());
        is_told(signs(), || crate::os::overwrite(&path, b"two").unwrap());
        is_told(signs(), || fs_err::write(&path, "three").unwrap());
        is_told(signs(), || fs_err::remove_file(&path).unwrap());
        assert!(signs().include(folder.path()) && !signs().include(&path.with_file_name("another")));
    }

    #[test]
    fn a_process_is_watched_until_it_ends_and_one_that_has_ended_is_told_at_once() {
        let mut child = std::process::Command::new("/bin/sleep").arg("600").spawn().unwrap();
        let id = child.id();
        is_told(Signs::default().with_processes([id]), || child.kill().unwrap());
        child.wait().unwrap();
        is_told(Signs::default().with_processes([id]), || {});
    }
}
