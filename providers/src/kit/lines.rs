//! Reading a transcript that its owner is still writing: whole lines only, and never the whole file at once.

use std::{
    fs::{File, Metadata},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::ControlFlow,
    path::Path,
};

use axiowl_core::os;
use ruzstd::decoding::StreamingDecoder;

/// A longer line, such as one with a pasted image, is skipped.
const LONGEST_LINE: usize = 16 << 20;
const BLOCK: usize = 64 << 10;

/// The extension that a vendor adds to an old transcript's name when it compresses it.
pub(crate) const COMPRESSED: &str = "zst";

pub(crate) fn metadata(path: &Path) -> io::Result<Metadata> {
    path.metadata().or_else(|_| path.with_added_extension(COMPRESSED).metadata())
}

/// Opens a transcript. One that exists only compressed is first unpacked into a temporary file.
fn open(path: &Path) -> io::Result<Option<File>> {
    if let Some(plain) = os::optional(fs_err::File::open(path))? {
        return Ok(Some(plain.into()));
    }
    let Some(compressed) = os::optional(fs_err::File::open(path.with_added_extension(COMPRESSED)))? else {
        return Ok(None);
    };
    let mut plain = tempfile::tempfile()?;
    io::copy(&mut StreamingDecoder::new(BufReader::new(compressed)).map_err(io::Error::other)?, &mut plain)?;
    Ok(Some(plain))
}

/// Gives `visit` each finished line from `offset` on, until it breaks. Returns the offset at which to continue later. A
/// missing file has no lines.
pub(crate) fn forwards(
    path: &Path,
    mut offset: u64,
    mut visit: impl FnMut(&str) -> ControlFlow<()>,
) -> io::Result<u64> {
    let Some(mut file) = open(path)? else { return Ok(offset) };
    file.seek(SeekFrom::Start(offset))?;
    let mut reader = BufReader::with_capacity(BLOCK, file);
    let mut line = Vec::new();
    loop {
        line.clear();
        let length = (&mut reader).take(LONGEST_LINE as u64).read_until(b'\n', &mut line)?;
        if line.ends_with(b"\n") {
            offset += length as u64;
            if visit(&String::from_utf8_lossy(line.trim_ascii_end())).is_break() {
                return Ok(offset);
            }
        } else if length == LONGEST_LINE {
            offset += (length + reader.skip_until(b'\n')?) as u64;
        } else {
            return Ok(offset);
        }
    }
}

/// Gives `visit` each line from the last to the first, until it breaks. The last may be unfinished.
pub(super) fn backwards(path: &Path, mut visit: impl FnMut(&str) -> ControlFlow<()>) -> io::Result<()> {
    let Some(mut file) = open(path)? else { return Ok(()) };
    let mut start = file.metadata()?.len();
    // The end of a line whose beginning has not been read yet.
    let mut rest = Vec::new();
    while start > 0 {
        let length = start.min(rest.len().max(BLOCK) as u64);
        start -= length;
        let mut block = vec![0; length as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block)?;
        block.append(&mut rest);
        let mut lines = block.split(|byte| *byte == b'\n');
        if start > 0 {
            rest = lines.next().filter(|end| end.len() < LONGEST_LINE).unwrap_or_default().to_vec();
        }
        if lines
            .rev()
            .filter(|line| !line.is_empty())
            .try_for_each(|line| visit(&String::from_utf8_lossy(line)))
            .is_break()
        {
            break;
        }
    }
    Ok(())
}

/// The first value that `pick` returns, going through the finished lines from the start.
pub(crate) fn earliest<T>(path: &Path, pick: impl Fn(&str) -> Option<T>) -> io::Result<Option<T>> {
    let mut found = None;
    forwards(path, 0, until_found(&mut found, pick))?;
    Ok(found)
}

/// The first value that `pick` returns, going through the lines from the end.
pub(crate) fn latest<T>(path: &Path, pick: impl FnMut(&str) -> Option<T>) -> io::Result<Option<T>> {
    let mut found = None;
    backwards(path, until_found(&mut found, pick))?;
    Ok(found)
}

fn until_found<T>(
    found: &mut Option<T>,
    mut pick: impl FnMut(&str) -> Option<T>,
) -> impl FnMut(&str) -> ControlFlow<()> {
    move |line| {
        *found = pick(line);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keep(seen: &mut Vec<String>) -> impl FnMut(&str) -> ControlFlow<()> {
        |line| {
            seen.push(line.into());
            ControlFlow::Continue(())
        }
    }

    #[test]
    fn an_unfinished_line_waits_for_its_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut seen = vec![];
        fs_err::write(file.path(), "one\r\ntw").unwrap();
        let offset = forwards(file.path(), 0, keep(&mut seen)).unwrap();
        fs_err::write(file.path(), "one\r\ntwo\n").unwrap();
        assert_eq!(forwards(file.path(), offset, keep(&mut seen)).unwrap(), 9);
        assert_eq!(seen, ["one", "two"]);
    }

    #[test]
    fn a_search_stops_at_the_nearest_find() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), "a\n1\n2\n3\nb\n").unwrap();
        let number = |line: &str| line.parse::<u8>().ok();
        assert_eq!([earliest(file.path(), number).unwrap(), latest(file.path(), number).unwrap()], [Some(1), Some(3)]);
    }

    #[test]
    fn an_endless_line_is_skipped() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(file.path(), format!("one\n{}\ntwo\n", "x".repeat(LONGEST_LINE + 5))).unwrap();
        let mut seen = vec![];
        forwards(file.path(), 0, keep(&mut seen)).unwrap();
        assert_eq!(seen, ["one", "two"]);
    }

    #[test]
    fn lines_come_back_whole_across_blocks() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = ["first".into(), "é".repeat(BLOCK * 2), "x".repeat(BLOCK - 6), "last".into()];
        fs_err::write(file.path(), lines.join("\n") + "\n").unwrap();
        let mut seen = vec![];
        backwards(file.path(), keep(&mut seen)).unwrap();
        seen.reverse();
        assert!(seen == lines);
    }
}
