//! A cache of a large `agents.tsv` in which rows are found by name, session id or key, so that a send need not read all.
//!
//! Its file is little-endian numbers: a stamp of the registry's state, a count, and so many pairs of a word's hash and a
//! row's offset. The table that those point into follows.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

use super::{AgentRow, Namer, Row, Table, registry_path};
use crate::{
    directory::Directory,
    model::{Result, names},
    os,
};

/// A smaller registry is read as quickly as its index.
const WORTH_INDEXING: u64 = 16 << 10;

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn word_hash(word: &str) -> [u8; 4] {
    (hash(names::fold(word)) as u32).to_le_bytes()
}

fn build(stamp: u64, table: &Table<AgentRow>, text: &str) -> Vec<u8> {
    let mut pairs = vec![];
    let mut offset = 0;
    for (line_before, row) in text.split_inclusive('\n').zip(&table.rows) {
        offset += line_before.len() as u32;
        let key = row.key();
        let words = row.names().map(|name| name.as_str()).chain([&row.provider_session_id, key.as_str()]);
        pairs.extend(words.filter(|_| !row.removed).flat_map(|word| [word_hash(word), offset.to_le_bytes()]));
    }
    [&stamp.to_le_bytes(), &(pairs.len() as u64 / 2).to_le_bytes(), pairs.as_flattened(), text.as_bytes()].concat()
}

struct Index {
    file: BufReader<fs_err::File>,
    pairs: Vec<u8>,
}

impl Index {
    fn open(path: &Path, stamp: u64) -> Option<Self> {
        let mut file = fs_err::File::open(path).ok()?;
        let mut head = [[0; 8]; 2];
        file.read_exact(head.as_flattened_mut()).ok()?;
        let [found, count] = head.map(u64::from_le_bytes);
        let is_sound = found == stamp && count <= file.metadata().ok()?.len() / 8;
        let mut pairs = is_sound.then(|| vec![0; count as usize * 8])?;
        file.read_exact(&mut pairs).ok()?;
        Some(Self { file: BufReader::new(file), pairs })
    }

    fn rows(&mut self, words: &[&str]) -> Option<Vec<AgentRow>> {
        // The header is at offset 0.
        let mut offsets = BTreeSet::from([0]);
        let mut lines = String::new();
        for wanted in words.iter().map(|word| word_hash(word)) {
            let pairs = self.pairs.as_chunks::<4>().0.as_chunks::<2>().0.iter();
            offsets.extend(pairs.filter(|[hash, _]| *hash == wanted).map(|[_, offset]| u32::from_le_bytes(*offset)));
        }
        for offset in offsets {
            self.file.seek(SeekFrom::Start(16 + self.pairs.len() as u64 + u64::from(offset))).ok()?;
            self.file.read_line(&mut lines).ok()?;
        }
        Some(Table::parse(Path::new(AgentRow::FILE), &lines).ok()?.rows)
    }
}

impl Directory {
    /// The agents that have one of `words` as a name, a session id or a key, and those that share a name with them. Others
    /// may come too.
    pub(crate) fn agent_rows_about(&self, words: &[&str]) -> Result<Vec<AgentRow>> {
        let registry =
            registry_path::<AgentRow>(&self.root).metadata().ok().filter(|file| file.len() >= WORTH_INDEXING);
        let Some(registry) = registry else { return self.agent_rows() };
        let stamp = hash((registry.len(), registry.modified()?, &self.root.name, AgentRow::COLUMNS));
        let path = self.root.join("runtime/agents.index");
        let indexed = Index::open(&path, stamp).and_then(|mut index| {
            let after_colons = words.iter().filter_map(|word| Some(word.split_once(':')?.1));
            let words: Vec<&str> = words.iter().copied().chain(after_colons).collect();
            let found = index.rows(&words)?;
            let titles = found.iter().filter(|row| row.namer() < Namer::Person).map(|row| row.display_name.as_str());
            let titles: BTreeSet<&str> = titles.chain(words).collect();
            index.rows(&Vec::from_iter(titles))
        });
        if let Some(mut rows) = indexed {
            self.add_presence(&mut rows)?;
            return Ok(rows);
        }
        let table = self.agent_table()?;
        os::replace(&path, &build(stamp, &table, &table.render()?)).ok();
        Ok(table.rows.into_iter().filter(|row| !row.removed).collect())
    }
}
