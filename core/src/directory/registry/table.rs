//! A TSV file that people edit: one row a line, columns found by name, and nothing dropped by a rewrite.

use std::{
    collections::BTreeSet,
    io::{Cursor, SeekFrom},
    path::{Path, PathBuf},
};

use super::cell::{self, Cell};
use crate::{
    model::{Error, Reason, Result, text},
    os,
};

pub(crate) trait Row: Clone + PartialEq {
    const FILE: &str;
    const COLUMNS: &[&str];
    /// The columns without which no row means anything.
    const REQUIRED: &[&str];

    fn read(cells: &Cells) -> Result<Self, String>;
    /// The cells of `COLUMNS`, then those of the file's other columns.
    fn write(&self) -> Vec<String>;
    /// The cells of the file's other columns.
    fn foreign(&mut self) -> &mut Vec<String>;
}

/// One line's cells: those of `Row::COLUMNS` in that order, then those of columns that we do not know.
pub(crate) struct Cells {
    columns: &'static [&'static str],
    values: Vec<String>,
}

impl Cells {
    /// The value of column number `index`; `default` stands in for an empty cell.
    pub(crate) fn get<T: Cell>(&self, index: usize, default: impl FnOnce() -> Option<T>) -> Result<T, String> {
        let column = self.columns.get(index).unwrap_or(&"");
        match self.values.get(index).filter(|value| !value.is_empty()) {
            Some(value) => T::read(value).map_err(|cause| format!("{column}: {}", text::excerpt(&cause, 300))),
            None => default().ok_or_else(|| format!("{column} is empty")),
        }
    }

    pub(crate) fn foreign(&self) -> Vec<String> {
        self.values.iter().skip(self.columns.len()).cloned().collect()
    }
}

/// Declares a row once: its fields are its columns, and `= value` is what an empty cell means. The fields after
/// `in the store:` are no columns, because they change too often to be kept in a file.
macro_rules! row {
    (
        $(#[$doc:meta])*
        $row_visibility:vis struct $name:ident in $file:literal, requires $required:expr;
        $($(#[$field_doc:meta])* $visibility:vis $field:ident: $type:ty $(= $default:expr)?,)*
        ; in the store: $($(#[$kept_doc:meta])* $kept_visibility:vis $kept:ident: $kept_type:ty,)*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        $row_visibility struct $name {
            $($(#[$field_doc])* $visibility $field: $type,)*
            $($(#[$kept_doc])* $kept_visibility $kept: $kept_type,)*
            pub(crate) foreign: Vec<String>,
        }

        impl $crate::directory::registry::Row for $name {
            const FILE: &str = $file;
            const COLUMNS: &[&str] = &[$(stringify!($field)),*];
            const REQUIRED: &[&str] = &$required;

            fn read(cells: &$crate::directory::registry::table::Cells) -> Result<Self, String> {
                let mut columns = 0..;
                Ok(Self {
                    $($field: cells.get(columns.next().unwrap_or(0), || None $(.or(Some($default)))?)?,)*
                    $($kept: None,)*
                    foreign: cells.foreign(),
                })
            }

            fn foreign(&mut self) -> &mut Vec<String> {
                &mut self.foreign
            }

            fn write(&self) -> Vec<String> {
                use $crate::directory::registry::cell::Cell;
                [$(self.$field.write()),*].into_iter().chain(self.foreign.iter().cloned()).collect()
            }
        }
    };
}
pub(super) use row;

pub(crate) struct Table<R> {
    path: PathBuf,
    header: Vec<String>,
    /// For each column of the file, its index in `Cells`.
    places: Vec<usize>,
    pub rows: Vec<R>,
    unreadable: Vec<Unreadable>,
}

struct Unreadable {
    number: usize,
    line: String,
    cause: String,
}

/// The lines that are not blank, each with its number in the file.
fn numbered_lines(source: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let line_end = if source.contains('\n') { '\n' } else { '\r' };
    (1..).zip(source.split(line_end)).filter(|(_, line)| !line.trim().is_empty())
}

/// The numbers of the lines over which a quoted cell runs. A spreadsheet quotes a cell that holds a tab or a line break,
/// and no part of such a cell may be read as a row. A quote that nothing closes spoils only its own line.
fn in_broken_cells<'a>(lines: impl Iterator<Item = (usize, &'a str)>) -> BTreeSet<usize> {
    let mut broken = BTreeSet::new();
    let mut opened_at = None;
    for (number, line) in lines.filter(|(_, line)| line.contains('"')) {
        for cell in line.split('\t').map(str::trim).filter(|cell| cell.matches('"').count() % 2 == 1) {
            match opened_at {
                Some(first) if cell.ends_with('"') => {
                    broken.extend(first..=number);
                    opened_at = None;
                }
                _ if cell.starts_with('"') => {
                    broken.insert(number);
                    opened_at = Some(number);
                }
                _ => {}
            }
        }
    }
    broken
}

/// Splits one physical line at a time into cells, so that a stray quote can never swallow the lines after it.
struct Splitter {
    reader: csv::Reader<Cursor<Vec<u8>>>,
    /// Kept between lines, so that its buffers are allocated once.
    record: csv::StringRecord,
}

impl Splitter {
    fn new() -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(b'\t').terminator(csv::Terminator::Any(b'\n')).has_headers(false).flexible(true);
        Self { reader: builder.from_reader(Cursor::default()), record: csv::StringRecord::new() }
    }

    fn cells(&mut self, line: &str) -> Result<Vec<String>, String> {
        *self.reader.get_mut() = Cursor::new(line.into());
        let rewound = self.reader.seek_raw(SeekFrom::Start(0), csv::Position::new());
        rewound.and_then(|()| self.reader.read_record(&mut self.record)).map_err(|error| error.to_string())?;
        Ok(self.record.iter().map(|cell| cell::unescape(cell).into_owned()).collect())
    }
}

impl<R: Row> Table<R> {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Self::parse(path, &text::read(path)?)
    }

    pub(super) fn parse(path: &Path, source: &str) -> Result<Self> {
        let mut table = Self { path: path.into(), header: vec![], places: vec![], rows: vec![], unreadable: vec![] };
        let mut lines = numbered_lines(source);
        let Some((number, header)) = lines.next() else { return Ok(table) };
        let mut splitter = Splitter::new();
        splitter.cells(header).and_then(|names| table.read_header(names)).map_err(|cause| {
            Error::invalid(format!("{}:{number}: {cause}", path.display()))
                .hint("the first line must name the columns, once each, separated by tabs")
        })?;
        let broken = in_broken_cells(lines.clone());
        for (number, line) in lines {
            let row = match broken.contains(&number) {
                true => Err("a quoted cell runs over a tab or a line break".into()),
                false => splitter.cells(line).and_then(|cells| table.read_row(cells)),
            };
            match row {
                Ok(row) => table.rows.push(row),
                Err(cause) => {
                    table.unreadable.push(Unreadable { number, line: line.trim_end_matches('\r').into(), cause });
                }
            }
        }
        Ok(table)
    }

    fn read_header(&mut self, names: Vec<String>) -> Result<(), String> {
        let mut next_foreign = R::COLUMNS.len()..;
        for name in names {
            let spelled = name.to_ascii_lowercase().replace([' ', '-'], "_");
            let known = R::COLUMNS.iter().position(|column| *column == spelled);
            if known.is_some_and(|place| self.places.contains(&place)) {
                return Err(format!("the column `{spelled}` appears twice"));
            }
            self.places.extend(known.or_else(|| next_foreign.next()));
            self.header.push(if known.is_some() { spelled } else { name });
        }
        match R::REQUIRED.iter().find(|column| !self.header.iter().any(|name| name == *column)) {
            Some(_) if self.header.len() == 1 && self.header.concat().contains([',', ';']) => {
                Err("the columns are not separated by tabs".into())
            }
            Some(column) => Err(format!("there is no column `{column}`")),
            None => Ok(()),
        }
    }

    fn read_row(&self, cells: Vec<String>) -> Result<R, String> {
        let width = self.places.iter().map(|place| place + 1).fold(R::COLUMNS.len(), usize::max);
        let mut values = vec![String::new(); width];
        for (index, value) in cells.into_iter().enumerate() {
            match self.places.get(index).and_then(|place| values.get_mut(*place)) {
                Some(slot) => *slot = value,
                None if value.is_empty() => {}
                None => return Err(format!("it has more cells than the {} columns", self.places.len())),
            }
        }
        R::read(&Cells { columns: R::COLUMNS, values })
    }

    /// Each row that could not be read, by file and line.
    pub(crate) fn problems(&self) -> impl Iterator<Item = String> {
        self.unreadable.iter().map(|row| format!("{}:{}: {}", self.path.display(), row.number, row.cause))
    }

    /// Fails if an unreadable row has one of `words` in a cell, since it may be the row that the caller looks for.
    pub(crate) fn check_none_unreadable(&self, words: &[&str]) -> Result<()> {
        let mentions = |row: &Unreadable| {
            row.line.split(['\t', ',']).any(|cell| {
                words.iter().any(|word| word.eq_ignore_ascii_case(&cell::unescape(cell.trim().trim_matches('"'))))
            })
        };
        match self.unreadable.iter().zip(self.problems()).find(|(row, _)| mentions(row)) {
            Some((_, problem)) => Err(Error::new(Reason::IoError, problem).hint("correct that line")),
            None => Ok(()),
        }
    }

    /// Keeps the file's columns in their order and adds ours after them, so that unreadable rows still line up.
    pub(super) fn render(&self) -> Result<String> {
        let missing = R::COLUMNS.iter().enumerate().filter(|(place, _)| !self.places.contains(place));
        let present = self.places.iter().copied().zip(self.header.iter().map(String::as_str));
        let columns: Vec<(usize, &str)> = present.chain(missing.map(|(place, name)| (place, *name))).collect();
        // Quoting would let a cell span lines, which `cut` and `grep` do not expect. The cells are escaped instead.
        let mut writer =
            csv::WriterBuilder::new().delimiter(b'\t').quote_style(csv::QuoteStyle::Never).from_writer(vec![]);
        let mut write =
            |cells: Vec<&str>| writer.write_record(cells.into_iter().map(|it| cell::escape(it).into_owned()));
        write(columns.iter().map(|(_, name)| *name).collect()).map_err(std::io::Error::from)?;
        for cells in self.rows.iter().map(R::write) {
            write(columns.iter().map(|(place, _)| cells.get(*place).map_or("", String::as_str)).collect())
                .map_err(std::io::Error::from)?;
        }
        let mut text = String::from_utf8_lossy(&writer.into_inner().map_err(|error| error.into_error())?).into_owned();
        // Cells past the old header must stay past the new one, or they would land in our columns.
        let padding = "\t".repeat(columns.len() - self.header.len());
        text.extend(self.unreadable.iter().map(|row| {
            let surplus = row.line.match_indices('\t').nth(self.header.len().saturating_sub(1));
            let (known, rest) = row.line.split_at(surplus.map_or(row.line.len(), |(index, _)| index));
            format!("{known}{}{rest}\n", if rest.is_empty() { "" } else { &padding })
        }));
        Ok(text)
    }

    /// Takes a column that we do not know out of the table, and returns its cell of each row.
    pub(super) fn take_column(&mut self, name: &str) -> Vec<String> {
        let index = self.header.iter().position(|column| column.replace([' ', '-'], "_").eq_ignore_ascii_case(name));
        let Some(index) = index else { return vec![] };
        self.header.remove(index);
        let place = self.places.remove(index);
        self.places.iter_mut().filter(|later| **later > place).for_each(|later| *later -= 1);
        for row in &mut self.unreadable {
            let kept = row.line.split('\t').enumerate().filter(|(column, _)| *column != index).map(|(_, cell)| cell);
            row.line = kept.collect::<Vec<_>>().join("\t");
        }
        self.rows.iter_mut().map(|row| row.foreign().remove(place - R::COLUMNS.len())).collect()
    }

    /// Whether its rows differ from these in any cell.
    pub(super) fn differs_from(&self, rows: &[R]) -> bool {
        let is_same = |(one, other): (&R, &R)| one == other || one.write() == other.write();
        self.rows.len() != rows.len() || !self.rows.iter().zip(rows).all(is_same)
    }

    pub(crate) fn save(&self) -> Result<()> {
        Ok(os::replace(&self.path, self.render()?.as_bytes())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::NodeRow;

    fn parse(source: &str) -> Table<NodeRow> {
        Table::parse(Path::new("nodes.tsv"), source).unwrap()
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = parse("node_id\thost\tenabled\ngpu\tg.example\tfalse\n");
        for source in [
            "\r\nHost\tNode ID\tENABLED\r\n\t\t\r\n g.example \tGPU\tNo\t\r\n\r\n",
            "node_id\thost\tenabled\rgpu\t\"g.example\"\tFALSE",
        ] {
            assert_eq!(parse(source).rows, clean.rows, "{source:?}");
        }
    }

    #[test]
    fn a_rewrite_keeps_unknown_columns_and_unreadable_rows() {
        let table = parse("note\tnode_id\tport\nmine\tgpu\t22\nx\tbad\tmany\ny\twide\t22\ttrue\n");
        let problems: Vec<_> = table.problems().collect();
        assert_eq!(problems[0], "nodes.tsv:3: port: `many` is not a number up to 65535");
        let again = parse(&table.render().unwrap());
        assert_eq!(again.rows, table.rows);
        assert_eq!(again.rows[0].foreign, ["mine"]);
        assert_eq!(again.unreadable[0].line, "x\tbad\tmany");
        assert_eq!(again.unreadable.len(), 2);
    }

    #[test]
    fn no_part_of_a_broken_cell_is_taken_for_a_row() {
        for cell in ["\"one\ntwo\"", "\"one\n\tfake\nthree\"", "\"one\n\"", "\"one\ttwo\"", "\"never closed"] {
            let table = parse(&format!("last_error\tnode_id\n{cell}\tgpu\n\tci\n"));
            let names: Vec<_> = table.rows.iter().map(|row| row.node_id.as_str()).collect();
            assert_eq!((names, table.problems().count()), (vec!["ci"], cell.lines().count()), "{cell}");
        }
    }

    #[test]
    fn a_problem_names_its_value_and_cannot_move_the_cursor() {
        let problem = parse("node_id\tenabled\ngpu\t\x1b[2Jno\n").problems().next().unwrap();
        assert_eq!(problem, "nodes.tsv:2: enabled: ` [2Jno` is neither true nor false");
    }

    #[test]
    fn a_header_that_is_not_tab_separated_is_named() {
        let error = Table::<NodeRow>::parse(Path::new("nodes.tsv"), "node_id,host\n").err().unwrap();
        assert_eq!(error.detail, "nodes.tsv:1: the columns are not separated by tabs");
    }
}
