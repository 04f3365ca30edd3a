//! What must hold for a registry of any content.

use std::{fmt::Debug, path::Path};

use super::{AgentRow, NodeRow, Row, Table};
use crate::model::{Result, text};

/// A rewrite changes no row, drops no unreadable one, and leaves nothing for a second rewrite to change.
pub fn table(bytes: &[u8]) -> Result<()> {
    let Ok(source) = text::decode(bytes, "") else { return Ok(()) };
    rewrite::<AgentRow>(&source).and(rewrite::<NodeRow>(&source))
}

fn rewrite<R: Row + Debug>(source: &str) -> Result<()> {
    let path = Path::new(R::FILE);
    let Ok(table) = Table::<R>::parse(path, source) else { return Ok(()) };
    let written = table.render()?;
    let again = Table::<R>::parse(path, &written)?;
    assert_eq!((&again.rows, again.problems().count()), (&table.rows, table.problems().count()), "{written:?}");
    assert_eq!(again.render()?, written);
    assert!(!table.problems().any(|problem| problem.contains(text::is_unprintable)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::subsequence};

    use super::*;
    use crate::{directory::registry::cell, fuzz::seeded};

    const ANY_TEXT: &str = r#"(?s)([-=+@'"\\ \t\r\n,\x{a0}\x{85}]|\\u0041|[a-c]|.){0,8}"#;

    /// A line's cells by column, and whether they make a row.
    fn line() -> impl Strategy<Value = ([String; 5], bool)> {
        ("[a-z]{1,4}", prop_oneof![3 => "[1-9]{0,3}", 1 => "many"], [ANY_TEXT, ANY_TEXT, ANY_TEXT])
            .prop_map(|(name, port, [error, note, more])| ([name, port.clone(), error, note, more], port != "many"))
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn any_text_is_one_harmless_cell(text in ANY_TEXT) {
            let cell = cell::escape(&text);
            prop_assert!(!cell.contains(char::is_control) && !cell.starts_with(['=', '+', '-', '@', '"', ' ']));
            prop_assert_eq!(cell::unescape(&cell), text.as_str());
            let as_a_spreadsheet_saves_it = format!("node_id\tlast_error\ngpu\t\"{}\"", cell.replace('"', "\"\""));
            let row = Table::<NodeRow>::parse(Path::new(""), &as_a_spreadsheet_saves_it)?.rows.remove(0);
            prop_assert_eq!(row.last_error.unwrap_or_default(), text);
        }

        #[test]
        fn a_table_keeps_its_values_unknown_columns_and_unreadable_rows(
            lines in vec(line(), 0..5),
            order in Just([0, 1, 2, 3, 4]).prop_shuffle(),
            end in "\n|\r\n|\r|\r\n\t\r\n",
        ) {
            let spell = |cells: [&str; 5]| order.map(|column: usize| cell::escape(cells[column])).join("\t");
            let spelled: Vec<_> = lines.iter().map(|(cells, _)| spell(cells.each_ref().map(String::as_str))).collect();
            let source = spell(["Node_ID", "port", "last error", "note", "=more"]) + &end + &spelled.join(&end);
            let written = Table::<NodeRow>::parse(Path::new(""), &source)?.render()?;
            let mut rows = Table::<NodeRow>::parse(Path::new(""), &written)?.rows.into_iter();
            for ((cells, is_row), line) in lines.iter().zip(&spelled) {
                if *is_row {
                    let row = rows.next().unwrap();
                    let unknown: Vec<_> = order.iter().filter(|it| **it > 2).map(|it| cells[*it].clone()).collect();
                    prop_assert_eq!((row.node_id.as_str(), row.port), (cells[0].as_str(), cells[1].parse().ok()));
                    prop_assert_eq!((&row.last_error.unwrap_or_default(), row.foreign), (&cells[2], unknown));
                } else {
                    prop_assert!(written.lines().any(|kept| kept == line));
                }
            }
            prop_assert_eq!(rows.next(), None);
        }

        #[test]
        fn a_rewrite_changes_the_meaning_of_no_file(
            columns in subsequence(vec!["aliases", "allow", "enabled", "note", ""], 0..4),
            body in r#"([\t\t\n"',\\ \r\x1b]|\ngpu\t|no|[a-c]){0,30}"#,
        ) {
            table(format!("node_id\t{}\n{body}", columns.join("\t")).as_bytes())?;
        }
    }
}
