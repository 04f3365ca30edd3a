//! What discovery needs to know of each transcript, kept between runs so that no line is read twice.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use axiowl_core::os;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{files, lines};

/// What a vendor gathers from a transcript, one line at a time.
pub(crate) trait Summary: Clone + Default + Serialize + DeserializeOwned {
    fn add_line(&mut self, line: &str);

    /// Whether no later line could change the summary, so that reading may stop.
    fn is_complete(&self) -> bool;

    /// Adds what only the transcript's last lines tell. Called whenever the file has changed, even if `is_complete`.
    fn take_end(&mut self, _path: &Path) {}
}

pub(crate) struct Transcript<S> {
    pub path: PathBuf,
    pub modified: Option<Timestamp>,
    pub summary: S,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry<S> {
    length: u64,
    read_to: u64,
    summary: S,
}

/// Summarises each of `paths` that still exists. The file `cache` only saves time, and may be lost or damaged.
pub(crate) fn scan<S: Summary>(cache: &Path, paths: Vec<PathBuf>) -> Vec<Transcript<S>> {
    let mut old: HashMap<String, Entry<S>> = files::read_json(cache).unwrap_or_default();
    let mut new = HashMap::new();
    let mut transcripts = vec![];
    let mut changed = false;
    for path in paths {
        let Ok(metadata) = lines::metadata(&path) else { continue };
        let key = path.to_string_lossy().into_owned();
        // A file that shrank was rewritten or compressed, and is read again from its start.
        let mut entry = old.remove(&key).filter(|entry| entry.length <= metadata.len()).unwrap_or_default();
        let has_grown = entry.length < metadata.len();
        entry.length = metadata.len();
        if has_grown && !entry.summary.is_complete() {
            let read_to = lines::forwards(&path, entry.read_to, |line| {
                entry.summary.add_line(line);
                if entry.summary.is_complete() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            match read_to {
                Ok(read_to) => entry.read_to = read_to,
                // One unreadable file must not hide the others. A length of zero makes the next scan try it again.
                Err(_) => entry.length = 0,
            }
        }
        if has_grown {
            entry.summary.take_end(&path);
            changed = true;
        }
        let modified = metadata.modified().ok().and_then(|time| time.try_into().ok());
        transcripts.push(Transcript { path, modified, summary: entry.summary.clone() });
        new.insert(key, entry);
    }
    if (changed || !old.is_empty())
        && let Ok(bytes) = serde_json::to_vec(&new)
    {
        // If the cache cannot be written, the next scan is only slower.
        os::overwrite(cache, &bytes).ok();
    }
    transcripts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Default, Serialize, Deserialize)]
    struct FirstThree(Vec<String>);

    impl Summary for FirstThree {
        fn add_line(&mut self, line: &str) {
            self.0.push(line.into());
        }

        fn is_complete(&self) -> bool {
            self.0.len() == 3
        }
    }

    #[test]
    fn a_scan_reads_only_what_is_new() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, path) = (folder.path().join("cache/it.json"), folder.path().join("transcript"));
        let after_writing = |content: &str| {
            fs_err::write(&path, content).unwrap();
            scan::<FirstThree>(&cache, vec![path.clone(), folder.path().join("gone")]).pop().unwrap().summary.0.concat()
        };
        assert_eq!(after_writing("a\n"), "a");
        assert_eq!(after_writing("X\nb\nc\nd\n"), "abc");
        assert_eq!(after_writing("e\n"), "e");
        fs_err::write(&cache, "{").unwrap();
        assert_eq!(after_writing("f\ng\n"), "fg");
    }
}
