//! A cache of a large `agents.tsv` in which rows are found by name, session id or key, so that a send need not read all.
//!
//! Its file is little-endian numbers: those of `Head`, a count, and so many pairs of a word's hash and a row's offset. The
//! table that those point into follows, with the readable rows.

use std::{
    collections::{BTreeSet, HashSet},
    fs::Metadata,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    num::NonZeroU64,
    panic,
    path::{Path, PathBuf},
    sync::{Mutex, mpsc},
    thread,
};

use super::{AgentRow, Namer, Row, Table, presence::FEW_ROWS};
use crate::{
    directory::Directory,
    model::{Result, names},
    os,
};

/// A smaller registry is read as quickly as its index.
const WORTH_INDEXING: u64 = 16 << 10;
const HEAD_BYTES: u64 = 32;
/// The offset of the table's first line, which names the columns.
pub(super) const HEADER: u32 = 0;

/// Held while the index catches up with the registry. A discovery's threads all use it at once, and each that found it
/// out of date would read the whole registry.
pub(super) static UPDATING: Mutex<()> = Mutex::new(());

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The hash of a name, a session id or a key, in any letter case. Two words may have the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct WordHash(pub [u8; 4]);

impl WordHash {
    pub(crate) fn of(word: &str) -> Self {
        Self((hash(names::fold(word)) as u32).to_le_bytes())
    }
}

/// A word, and the offset of a row that has it.
pub(super) type Entry = (WordHash, u32);

pub(super) fn entries_of(row: &AgentRow, offset: u32) -> Vec<Entry> {
    let key = row.key();
    let words = row.names().map(|name| name.as_str()).chain([&row.provider_session_id, key.as_str()]);
    words.map(|word| (WordHash::of(word), offset)).collect()
}

/// The entries that show which providers have had a row. They point at no row, so they outlast any of them.
pub(super) fn provider_entries(rows: &[AgentRow]) -> HashSet<Entry> {
    rows.iter().map(|row| (WordHash::of(&row.provider), HEADER)).collect()
}

#[derive(Clone, Copy)]
pub(super) struct Head {
    /// The `stamp_of` the registry.
    pub stamp: u64,
    /// Stays the same while the registry is only spliced. `None` if it cannot be spliced, because its lines are not
    /// exactly those of the index.
    pub edition: Option<NonZeroU64>,
    pub unreadable_rows: u64,
}

pub(super) struct Index {
    file: BufReader<fs_err::File>,
    pub head: Head,
    table_start: u64,
}

impl Index {
    fn open(path: &Path, stamp: u64) -> Option<Self> {
        let mut file = fs_err::File::open(path).ok()?;
        let mut numbers = [[0; 8]; 4];
        file.read_exact(numbers.as_flattened_mut()).ok()?;
        let [found, edition, unreadable_rows, entries] = numbers.map(u64::from_le_bytes);
        let head = Head { stamp, edition: NonZeroU64::new(edition), unreadable_rows };
        let is_sound = found == stamp && entries <= file.metadata().ok()?.len() / 8;
        is_sound.then(|| Self { file: BufReader::new(file), head, table_start: HEAD_BYTES + entries * 8 })
    }

    /// If this fails, the next reader builds the index again.
    pub(super) fn save(path: &Path, head: Head, entries: &[Entry], mut table: impl Read) {
        let numbers = [head.stamp, head.edition.map_or(0, u64::from), head.unreadable_rows, entries.len() as u64];
        let saved = os::replace_with(path, |file| {
            let mut file = BufWriter::new(file);
            file.write_all(numbers.map(u64::to_le_bytes).as_flattened())?;
            for (word, offset) in entries {
                file.write_all([word.0, offset.to_le_bytes()].as_flattened())?;
            }
            io::copy(&mut table, &mut file)?;
            file.flush()
        });
        saved.ok();
    }

    /// Passes the entries to `visit` a block at a time, each as the bytes of its word and of its offset.
    fn visit_entries(&mut self, mut visit: impl FnMut(&[[[u8; 4]; 2]])) -> io::Result<()> {
        let mut block = Vec::with_capacity(32 << 10);
        self.file.seek(SeekFrom::Start(HEAD_BYTES))?;
        let mut entries = (&mut self.file).take(self.table_start - HEAD_BYTES);
        while (&mut entries).take(32 << 10).read_to_end(&mut block)? > 0 {
            visit(block.as_chunks().0.as_chunks().0);
            block.clear();
        }
        Ok(())
    }

    pub(super) fn entries(&mut self) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::with_capacity((self.table_start / 8) as usize);
        let decode = |[word, offset]: &[[u8; 4]; 2]| (WordHash(*word), u32::from_le_bytes(*offset));
        self.visit_entries(|block| entries.extend(block.iter().map(decode))).map(|()| entries)
    }

    pub(super) fn offsets(&mut self, words: &[WordHash]) -> io::Result<BTreeSet<u32>> {
        let mut offsets = BTreeSet::new();
        self.visit_entries(|block| {
            for word in words {
                let found = block.iter().filter(|[hash, _]| *hash == word.0);
                offsets.extend(found.map(|[_, offset]| u32::from_le_bytes(*offset)));
            }
        })?;
        Ok(offsets)
    }

    /// A table of the rows at these offsets.
    pub(super) fn table(&mut self, offsets: &BTreeSet<u32>) -> Result<Table<AgentRow>> {
        let mut lines = String::new();
        for offset in offsets.union(&[HEADER].into()) {
            self.file.seek(SeekFrom::Start(self.table_start + u64::from(*offset)))?;
            self.file.read_line(&mut lines)?;
        }
        parse(&lines)
    }

    /// Sends all rows, a few at a time, until nobody listens.
    fn send_rows(mut self, sender: &mpsc::SyncSender<Vec<AgentRow>>) -> Result<()> {
        self.file.seek(SeekFrom::Start(self.table_start))?;
        let mut lines = String::new();
        let header_length = self.file.read_line(&mut lines)?;
        loop {
            (0..FEW_ROWS).try_for_each(|_| self.file.read_line(&mut lines).map(drop))?;
            if lines.len() == header_length || sender.send(parse(&lines)?.rows).is_err() {
                return Ok(());
            }
            lines.truncate(header_length);
        }
    }

    /// The rows that have one of these words, removed ones too. Others may come with them.
    fn rows(&mut self, words: &BTreeSet<&str>) -> Option<Vec<AgentRow>> {
        let offsets = self.offsets(&Vec::from_iter(words.iter().map(|word| WordHash::of(word)))).ok()?;
        Some(self.table(&offsets).ok()?.rows)
    }
}

fn parse(lines: &str) -> Result<Table<AgentRow>> {
    Table::parse(Path::new(AgentRow::FILE), lines)
}

impl Directory {
    /// A number that changes whenever the registry's file does.
    pub(super) fn stamp_of(&self, file: &Metadata) -> u64 {
        let layout = (AgentRow::COLUMNS, HEAD_BYTES);
        hash((file.len(), file.modified().ok(), os::file_identity(file), &self.root.name, layout))
    }

    pub(super) fn index_file(&self) -> PathBuf {
        self.root.join("runtime/agents.index")
    }

    /// The index, built again if it is out of date. `None` for a small registry, and if it cannot be written.
    pub(super) fn index(&self) -> Result<Option<Index>> {
        let _turn = UPDATING.lock();
        let large = self.agents_file().metadata().ok().filter(|file| file.len() >= WORTH_INDEXING);
        let Some(stamp) = large.map(|file| self.stamp_of(&file)) else { return Ok(None) };
        if let Some(index) = Index::open(&self.index_file(), stamp) {
            return Ok(Some(index));
        }
        self.build_index(stamp)?;
        Ok(Index::open(&self.index_file(), stamp))
    }

    fn build_index(&self, stamp: u64) -> Result<()> {
        let table = self.agent_table()?;
        let mut text = table.render()?;
        let mut lines = text.split_inclusive('\n');
        let mut offset = lines.next().unwrap_or_default().len();
        let mut entries = Vec::from_iter(provider_entries(&table.rows));
        for (row, line) in table.rows.iter().zip(lines) {
            entries.extend(entries_of(row, offset as u32));
            offset += line.len();
        }
        // The unreadable rows come last.
        text.truncate(offset);
        let has_same_lines = fs_err::read(self.agents_file())? == text.as_bytes();
        let edition = NonZeroU64::new(stamp).filter(|_| has_same_lines);
        let head = Head { stamp, edition, unreadable_rows: table.problems().count() as u64 };
        Index::save(&self.index_file(), head, &entries, text.as_bytes());
        Ok(())
    }

    /// Whether the index shows that every row can be read.
    pub(super) fn has_sound_index(&self) -> Result<bool> {
        Ok(self.index()?.is_some_and(|index| index.head.unreadable_rows == 0))
    }

    /// `false` only if the provider surely has no row.
    pub(crate) fn may_have_rows(&self, provider: &str) -> Result<bool> {
        Ok(match self.index()? {
            Some(mut index) => !index.offsets(&[WordHash::of(provider)])?.is_empty(),
            None => self.table::<AgentRow>()?.rows.iter().any(|row| row.provider.eq_ignore_ascii_case(provider)),
        })
    }

    /// The rows that have `name`, removed ones too, without their presence. Others may come with them.
    pub(crate) fn agent_rows_named(&self, name: &str) -> Result<Vec<AgentRow>> {
        let indexed = self.index()?.and_then(|mut index| index.rows(&[name].into()));
        indexed.map_or_else(|| Ok(self.agent_table()?.rows), Ok)
    }

    /// The agents that have one of `words` as a name, a session id or a key, and those that share a name with them.
    /// Others may come too.
    pub(crate) fn agent_rows_about(&self, words: &[&str]) -> Result<Vec<AgentRow>> {
        let indexed = self.index()?.and_then(|mut index| {
            let after_colons = words.iter().filter_map(|word| Some(word.split_once(':')?.1));
            let words: BTreeSet<&str> = words.iter().copied().chain(after_colons).collect();
            let found = index.rows(&words)?;
            let titles = found.iter().filter(|row| row.namer() < Namer::Person).map(|row| row.display_name.as_str());
            index.rows(&titles.chain(words).collect())
        });
        let Some(mut rows) = indexed else { return self.agent_rows() };
        rows.retain(|row| !row.removed);
        self.add_presence(&mut rows).map(|()| rows)
    }

    /// Passes `agent_rows` to `visit` a few at a time, so that a large registry is never in memory whole.
    pub(crate) fn visit_agent_rows(&self, mut visit: impl FnMut(Vec<AgentRow>)) -> Result<()> {
        let Some(index) = self.index()? else { return self.agent_rows().map(visit) };
        // Parsing is half of the work, so it goes on beside the rest.
        let (sender, batches) = mpsc::sync_channel(2);
        thread::scope(|scope| {
            let parser = scope.spawn(move || index.send_rows(&sender));
            for mut rows in batches {
                rows.retain(|row| !row.removed);
                self.add_presence(&mut rows)?;
                visit(rows);
            }
            parser.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    }
}
