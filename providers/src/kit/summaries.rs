//! What discovery needs to know of each transcript, kept between runs so that no line is read twice.

use std::{
    io::{BufRead, BufReader, BufWriter, Write},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use axiowl_core::os;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::lines;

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

impl<S: Summary> Entry<S> {
    /// Reads what a transcript of this length has gained.
    fn catch_up(&mut self, path: &Path, length: u64) {
        // A file that shrank was rewritten or compressed, and is read again from its start.
        if length < self.length {
            *self = Self::default();
        }
        self.length = length;
        if !self.summary.is_complete() {
            let read_to = lines::forwards(path, self.read_to, |line| {
                self.summary.add_line(line);
                if self.summary.is_complete() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            match read_to {
                Ok(read_to) => self.read_to = read_to,
                // One unreadable file must not hide the others. A length of zero makes the next scan try it again.
                Err(_) => self.length = 0,
            }
        }
        self.summary.take_end(path);
    }
}

/// Summarises each of `paths` that still exists, in the order of their names. The file `cache` only saves time, and may be
/// lost or damaged.
pub(crate) fn scan<S: Summary>(cache: &Path, paths: Vec<PathBuf>) -> Vec<Transcript<S>> {
    let mut transcripts = vec![];
    scan_each(cache, paths, |transcript| transcripts.push(transcript));
    transcripts
}

/// Like `scan`, with one transcript in memory at a time. The cache has a line for each, in the same order.
pub(crate) fn scan_each<S: Summary>(cache: &Path, mut paths: Vec<PathBuf>, mut visit: impl FnMut(Transcript<S>)) {
    paths.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    let lines =
        fs_err::File::open(cache).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let parse = |line: String| Some((serde_json::from_str::<(String, Entry<S>)>(&line).ok()?, line));
    let mut old = lines.filter_map(parse).peekable();
    if paths.is_empty() && old.peek().is_none() {
        return;
    }
    // If the cache cannot be written, the next scan is only slower.
    let mut new = os::Replacement::of(cache).map(BufWriter::new).ok();
    let mut has_changed = false;
    for path in paths {
        let Ok(metadata) = lines::metadata(&path) else { continue };
        let key = path.to_string_lossy();
        while old.next_if(|((known, _), _)| **known < *key).is_some() {
            has_changed = true;
        }
        let cached = old.next_if(|((known, _), _)| *known == key).map(|((_, entry), line)| (entry, line));
        let (mut entry, mut line) = cached.unwrap_or_default();
        if entry.length != metadata.len() {
            entry.catch_up(&path, metadata.len());
            line = serde_json::to_string(&(&key, &entry)).unwrap_or_default();
            has_changed = true;
        }
        new.take_if(|new| writeln!(new, "{line}").is_err());
        let modified = metadata.modified().ok().and_then(|time| time.try_into().ok());
        visit(Transcript { path, modified, summary: entry.summary });
    }
    has_changed |= old.count() > 0;
    if let Some(Ok(new)) = new.filter(|_| has_changed).map(BufWriter::into_inner) {
        new.finish().ok();
    }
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

        // Its line is still found when other transcripts come and go on both sides of it.
        let others = ["a", "z"].map(|name| folder.path().join(name));
        others.iter().for_each(|other| fs_err::write(other, "-\n").unwrap());
        fs_err::write(&path, "X\nY\n").unwrap();
        let all = scan::<FirstThree>(&cache, [&others[..], std::slice::from_ref(&path)].concat());
        assert_eq!(Vec::from_iter(all.iter().map(|it| it.summary.0.concat())), ["-", "fg", "-"]);
        assert_eq!(after_writing("X\nY\nh\n"), "fgh");
        assert_eq!(fs_err::read_to_string(&cache).unwrap().lines().count(), 1);
    }
}
