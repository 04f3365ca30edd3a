//! Changing a few rows of a large `agents.tsv`. The other lines are copied unread, and the index is moved along with them.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Write},
    num::NonZeroU64,
};

use super::{
    AgentRow, Row, Table, WordHash,
    index::{Entry, HEADER, Head, Index, UPDATING, entries_of, provider_entries},
};
use crate::{directory::Directory, model::Result, os};

/// With more words than this, looking each up is no quicker than reading the whole registry.
pub(crate) const FEW_WORDS: usize = 256;

/// The rows that were picked out of the registry, and what has become of them.
struct Splice {
    offsets: BTreeSet<u32>,
    /// The row at each of `offsets`.
    before: Vec<AgentRow>,
    after: Table<AgentRow>,
}

/// Where the lines of a spliced registry have gone.
#[derive(Default)]
struct Layout {
    /// The old and the new offset of each line that was copied, in order.
    moved: Vec<(u32, u32)>,
    /// The index's entries for the rows that were written anew.
    entries: Vec<Entry>,
}

impl Splice {
    /// Writes the new registry. A changed row keeps its place, and new rows come last.
    fn write(&self, mut old: impl BufRead, new: &mut File) -> io::Result<Layout> {
        let text = self.after.render().map_err(io::Error::other)?;
        let mut after = self.after.rows.iter().zip(text.split_inclusive('\n').skip(1)).peekable();
        let mut before = self.offsets.iter().zip(&self.before).peekable();
        let mut new = BufWriter::new(new);
        let mut layout = Layout::default();
        let (mut read, mut written) = (0, 0);
        let mut line = vec![];
        while old.read_until(b'\n', &mut line)? > 0 {
            if let Some((_, picked)) = before.next_if(|(offset, _)| **offset == read) {
                let is_it = |row: &AgentRow| row.node_id == picked.node_id && row.key() == picked.key();
                if let Some((row, changed)) = after.next_if(|(row, _)| is_it(row)) {
                    layout.entries.extend(entries_of(row, written));
                    new.write_all(changed.as_bytes())?;
                    written += changed.len() as u32;
                }
            } else {
                layout.moved.push((read, written));
                new.write_all(&line)?;
                written += line.len() as u32;
            }
            read += line.len() as u32;
            line.clear();
        }
        for (row, added) in after {
            layout.entries.extend(entries_of(row, written));
            new.write_all(added.as_bytes())?;
            written += added.len() as u32;
        }
        new.flush().map(|()| layout)
    }

    /// The index's entries for the new registry.
    fn entries(&self, mut entries: Vec<Entry>, layout: Layout) -> Vec<Entry> {
        let new_offset = |old: u32| {
            let place = layout.moved.binary_search_by_key(&old, |(old, _)| *old).ok()?;
            layout.moved.get(place).map(|(_, new)| *new)
        };
        entries.retain_mut(|(_, offset)| new_offset(*offset).map(|new| *offset = new).is_some());
        let mut providers = provider_entries(&self.after.rows);
        providers.retain(|entry| !entries.contains(entry));
        entries.extend(providers.into_iter().chain(layout.entries));
        entries
    }
}

impl Directory {
    /// A number that stays the same for as long as the registry is only spliced. `None` if it cannot be spliced: it is
    /// small, or a person has saved it in a form of their own.
    pub(crate) fn agents_edition(&self) -> Result<Option<NonZeroU64>> {
        Ok(self.index()?.and_then(|index| index.head.edition))
    }

    /// Like `update_agents`, but `change` may be given only the rows that have one of `words`.
    pub(crate) fn update_agents_among<T>(
        &self,
        words: &[WordHash],
        change: impl FnOnce(&mut Vec<AgentRow>) -> Result<T>,
    ) -> Result<T> {
        let lock = self.root.lock(AgentRow::FILE)?;
        let Some((index, mut splice)) = self.pick(words) else {
            drop(lock);
            return self.update_agents(change);
        };
        let outcome = change(&mut splice.after.rows)?;
        let presence_changed = self.save_presence(&splice.before, &splice.after.rows)?;
        let file_changes = splice.after.differs_from(&splice.before);
        if file_changes {
            self.save_splice(index, &splice)?;
        }
        if presence_changed || file_changes {
            self.root.registry_changed();
        }
        Ok(outcome)
    }

    /// The rows that have one of `words`. `None` if the whole registry has to be read instead.
    fn pick(&self, words: &[WordHash]) -> Option<(Index, Splice)> {
        let mut index = self.index().ok()?.filter(|index| index.head.edition.is_some() && words.len() <= FEW_WORDS)?;
        let mut offsets = index.offsets(words).ok()?;
        offsets.remove(&HEADER);
        let mut after = index.table(&offsets).ok().filter(|table| table.rows.len() == offsets.len())?;
        self.add_presence(&mut after.rows).ok()?;
        Some((index, Splice { offsets, before: after.rows.clone(), after }))
    }

    fn save_splice(&self, mut index: Index, splice: &Splice) -> io::Result<()> {
        let _turn = UPDATING.lock();
        let path = self.agents_file();
        let (layout, stamp) = os::replace_with(&path, |new| {
            let old = fs_err::File::open(&path)?;
            let layout = splice.write(BufReader::new(&old), new)?;
            // A person's editor takes no lock, and the offsets hold only for the file that the index was made from.
            if self.stamp_of(&path.metadata()?) != index.head.stamp {
                return Err(io::Error::other(format!("{} was saved just now; try again", path.display())));
            }
            Ok((layout, self.stamp_of(&new.metadata()?)))
        })?;
        let head = Head { stamp, ..index.head };
        let entries = splice.entries(index.entries()?, layout);
        // Windows replaces no file that is open.
        drop(index);
        Index::save(&self.index_file(), head, &entries, File::open(path)?);
        Ok(())
    }
}
