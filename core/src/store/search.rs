//! The full-text index. SQLite's own tokenizers drop punctuation and do not divide Chinese or Thai, so it is given
//! tokens of ours.

use super::{Db, Mark, Store};
use crate::model::{Error, Result, names};

/// So much text is indexed in one transaction, for which senders have to wait.
const BATCH_BYTES: usize = 256 << 10;

/// The scripts that put no space between words.
fn stands_alone(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ffdc}' | '\u{20000}'..)
}

/// A run of letters and digits is one token, and so is any other character that shows.
fn tokens(text: &str) -> String {
    let mut tokens = String::new();
    for c in names::fold(text).chars() {
        match c {
            _ if c.is_whitespace() || c.is_control() => tokens.push(' '),
            _ if c.is_alphanumeric() && !stands_alone(c) => tokens.push(c),
            // The tokenizer keeps only letters, digits and what is not ASCII, so punctuation gets a private code point.
            _ if c.is_ascii() => tokens.extend([' ', char::from_u32(0xe000 + u32::from(c)).unwrap_or(' '), ' ']),
            _ => tokens.extend([' ', c, ' ']),
        }
    }
    tokens
}

/// Whether each word is in the body as it was written. The index does not know whether spaces parted its tokens.
pub(crate) fn has_words(body: &str, words: &str) -> bool {
    let body = names::fold(body);
    names::fold(words).split_whitespace().all(|word| body.contains(word))
}

impl Store {
    /// Adds the messages that were stored since the last call.
    pub(crate) fn index_new_messages(&self) -> Result<()> {
        let next = |db: &Db, after: i64| {
            let query = "SELECT message, body FROM bodies WHERE message > ?1 ORDER BY message LIMIT 1";
            Ok::<_, Error>(
                db.rows(query, [after], |row| Ok((row.get::<_, i64>(0)?, row.get(1).unwrap_or_default())))?.pop(),
            )
        };
        let reached = |db: &Db| db.mark(Mark::Indexed, "", "").map(|mark| mark.map_or(i64::MIN, |(number, _)| number));
        while self.read().and_then(|db| next(&db, reached(&db)?))?.is_some() {
            self.write(|tx| {
                let (mut after, mut bytes) = (reached(tx)?, 0);
                while let Some((number, body)) = next(tx, after)?.filter(|_: &(i64, String)| bytes < BATCH_BYTES) {
                    tx.execute("INSERT INTO words (rowid, tokens) VALUES (?1, ?2)", (number, tokens(&body)))?;
                    (after, bytes) = (number, bytes + body.len() + 16);
                }
                tx.set_mark(Mark::Indexed, "", "", after)
            })?;
        }
        Ok(())
    }
}

impl Db<'_> {
    /// The numbers of the `most` last messages before the number `before` that may have the words, oldest first.
    pub(crate) fn matching(&self, words: &str, before: i64, most: usize) -> Result<Vec<i64>> {
        let phrases: Vec<String> = words.split_whitespace().map(|word| format!("\"{}\"", tokens(word))).collect();
        let query = "SELECT rowid FROM words WHERE words MATCH ?1 AND rowid < ?2 ORDER BY rowid DESC LIMIT ?3";
        let values = (phrases.join(" "), before, i64::try_from(most).unwrap_or(i64::MAX));
        Ok(self.rows(query, values, |row| row.get(0))?.into_iter().rev().collect())
    }
}
