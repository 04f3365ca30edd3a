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

pub(crate) trait Summary: Clone + Default + Serialize + DeserializeOwned {
    fn take_in(&mut self, line: &str);

    /// Whether no later line could change it.
    fn is_complete(&self) -> bool;

    /// Takes in what only the last lines say. It is called whenever the file has changed.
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

/// Summarises each of `paths` that still exists. The file `cache` may be lost or damaged at any time.
pub(crate) fn scan<S: Summary>(cache: &Path, paths: Vec<PathBuf>) -> Vec<Transcript<S>> {
    let mut old: HashMap<String, Entry<S>> = files::read_json(cache).unwrap_or_default();
    let (mut new, mut transcripts, mut changed) = (HashMap::new(), vec![], false);
    for path in paths {
        let Ok(metadata) = lines::metadata(&path) else { continue };
        let key = path.to_string_lossy().into_owned();
        // A file that shrank was written anew, or compressed.
        let mut entry = old.remove(&key).filter(|entry| entry.length <= metadata.len()).unwrap_or_default();
        let has_grown = std::mem::replace(&mut entry.length, metadata.len()) < metadata.len();
        if has_grown && !entry.summary.is_complete() {
            let read_to = lines::forwards(&path, entry.read_to, |line| {
                entry.summary.take_in(line);
                if entry.summary.is_complete() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            // One file that cannot be read must not hide the others.
            (entry.length, entry.read_to) = read_to.map_or((0, entry.read_to), |read_to| (entry.length, read_to));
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
        // Without it the next scan is only slower.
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
        fn take_in(&mut self, line: &str) {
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
