//! A cache of a large `agents.tsv` in which rows are found by name, session id or key, so that a send need not read all.
//!
//! Its file is little-endian numbers: a stamp of the registry's state, how many of its rows are unreadable, a count, and so
//! many pairs of a word's hash and a row's offset. The table that those point into follows, with the readable rows.

use std::{
    collections::{BTreeSet, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use super::{AgentRow, Namer, Row, Table, presence::FEW_ROWS};
use crate::{
    directory::Directory,
    model::{Result, names},
    os,
};

/// A smaller registry is read as quickly as its index.
const WORTH_INDEXING: u64 = 16 << 10;
const HEAD_BYTES: u64 = 24;

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn word_hash(word: &str) -> [u8; 4] {
    (hash(names::fold(word)) as u32).to_le_bytes()
}

fn build(stamp: u64, table: &Table<AgentRow>, text: &str) -> Vec<u8> {
    let mut lines = text.split_inclusive('\n');
    let mut offset = lines.next().unwrap_or_default().len();
    let mut pairs = vec![];
    let mut providers = HashSet::new();
    for (row, line) in table.rows.iter().zip(lines) {
        let key = row.key();
        // A provider's id finds its first row, which shows that it has any.
        let provider = (!row.removed && providers.insert(&row.provider)).then_some(row.provider.as_str());
        let words =
            row.names().map(|name| name.as_str()).chain([&row.provider_session_id, key.as_str()]).chain(provider);
        pairs.extend(words.filter(|_| !row.removed).flat_map(|word| [word_hash(word), (offset as u32).to_le_bytes()]));
        offset += line.len();
    }
    let head = [stamp, table.problems().count() as u64, pairs.len() as u64 / 2].map(u64::to_le_bytes);
    [head.as_flattened(), pairs.as_flattened(), text.get(..offset).unwrap_or_default().as_bytes()].concat()
}

fn parse(lines: &str) -> Result<Vec<AgentRow>> {
    Ok(Table::parse(Path::new(AgentRow::FILE), lines)?.rows)
}

struct Index {
    file: BufReader<fs_err::File>,
    unreadable_rows: u64,
    table_start: u64,
}

impl Index {
    fn open(path: &Path, stamp: u64) -> Option<Self> {
        let mut file = fs_err::File::open(path).ok()?;
        let mut head = [[0; 8]; 3];
        file.read_exact(head.as_flattened_mut()).ok()?;
        let [found, unreadable_rows, pairs] = head.map(u64::from_le_bytes);
        let is_sound = found == stamp && pairs <= file.metadata().ok()?.len() / 8;
        is_sound.then(|| Self { file: BufReader::new(file), unreadable_rows, table_start: HEAD_BYTES + pairs * 8 })
    }

    fn rows(&mut self, words: &BTreeSet<&str>) -> Option<Vec<AgentRow>> {
        let wanted: Vec<[u8; 4]> = words.iter().map(|word| word_hash(word)).collect();
        // The header is at offset 0.
        let mut offsets = BTreeSet::from([0]);
        let mut block = Vec::with_capacity(32 << 10);
        self.file.seek(SeekFrom::Start(HEAD_BYTES)).ok()?;
        let mut pairs = (&mut self.file).take(self.table_start - HEAD_BYTES);
        while (&mut pairs).take(32 << 10).read_to_end(&mut block).ok()? > 0 {
            for word in &wanted {
                let found = block.as_chunks::<4>().0.as_chunks::<2>().0.iter().filter(|[hash, _]| hash == word);
                offsets.extend(found.map(|[_, offset]| u32::from_le_bytes(*offset)));
            }
            block.clear();
        }
        let mut lines = String::new();
        for offset in offsets {
            self.file.seek(SeekFrom::Start(self.table_start + u64::from(offset))).ok()?;
            self.file.read_line(&mut lines).ok()?;
        }
        parse(&lines).ok()
    }
}

impl Directory {
    /// A number that changes whenever the registry does.
    pub(crate) fn agents_stamp(&self) -> Option<u64> {
        let file = self.agents_file().metadata().ok()?;
        Some(hash((file.len(), file.modified().ok(), os::file_identity(&file), &self.root.name, AgentRow::COLUMNS)))
    }

    fn index_file(&self) -> PathBuf {
        self.root.join("runtime/agents.index")
    }

    /// The index, built again if it is out of date. `None` for a small registry, and if it cannot be written.
    fn index(&self) -> Result<Option<Index>> {
        let is_large = self.agents_file().metadata().is_ok_and(|file| file.len() >= WORTH_INDEXING);
        let Some(stamp) = is_large.then(|| self.agents_stamp()).flatten() else { return Ok(None) };
        if let Some(index) = Index::open(&self.index_file(), stamp) {
            return Ok(Some(index));
        }
        let table = self.agent_table()?;
        os::replace(&self.index_file(), &build(stamp, &table, &table.render()?)).ok();
        Ok(Index::open(&self.index_file(), stamp))
    }

    /// Whether the index shows that every row can be read.
    pub(super) fn has_sound_index(&self) -> Result<bool> {
        Ok(self.index()?.is_some_and(|index| index.unreadable_rows == 0))
    }

    /// The agents that have one of `words` as a name, a session id or a key, and those that share a name with them. A
    /// provider's id finds one of its agents. Others may come too.
    pub(crate) fn agent_rows_about(&self, words: &[&str]) -> Result<Vec<AgentRow>> {
        let indexed = self.index()?.and_then(|mut index| {
            let after_colons = words.iter().filter_map(|word| Some(word.split_once(':')?.1));
            let words: BTreeSet<&str> = words.iter().copied().chain(after_colons).collect();
            let found = index.rows(&words)?;
            let titles = found.iter().filter(|row| row.namer() < Namer::Person).map(|row| row.display_name.as_str());
            index.rows(&titles.chain(words).collect())
        });
        let Some(mut rows) = indexed else { return self.agent_rows() };
        self.add_presence(&mut rows).map(|()| rows)
    }

    /// Passes `agent_rows` to `visit` a few at a time, so that a large registry is never in memory whole.
    pub(crate) fn visit_agent_rows(&self, mut visit: impl FnMut(Vec<AgentRow>)) -> Result<()> {
        let Some(Index { mut file, table_start, .. }) = self.index()? else { return self.agent_rows().map(visit) };
        file.seek(SeekFrom::Start(table_start))?;
        let mut lines = String::new();
        let header_length = file.read_line(&mut lines)?;
        loop {
            (0..FEW_ROWS).try_for_each(|_| file.read_line(&mut lines).map(drop))?;
            if lines.len() == header_length {
                return Ok(());
            }
            let mut rows = parse(&lines)?;
            rows.retain(|row| !row.removed);
            self.add_presence(&mut rows)?;
            visit(rows);
            lines.truncate(header_length);
        }
    }
}
