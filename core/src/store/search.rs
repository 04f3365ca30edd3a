//! The full-text index. We split text into tokens ourselves, because SQLite's tokenizers drop punctuation and do not
//! split Chinese or Thai.

use super::{Db, Mark, Store};
use crate::model::{Result, names};

/// How much text is indexed in one transaction. Senders have to wait for that transaction, so it is kept short.
const BATCH_BYTES: usize = 256 << 10;

/// Whether a character belongs to a script that puts no spaces between words. Each such character is a token.
fn is_unspaced_script(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ffdc}' | '\u{20000}'..)
}

/// The text's tokens, separated by spaces. A run of letters and digits is one token, and so is every other visible
/// character.
fn tokens(text: &str) -> String {
    let mut tokens = String::new();
    for c in names::fold(text).chars() {
        match c {
            _ if c.is_whitespace() || c.is_control() => tokens.push(' '),
            _ if c.is_alphanumeric() && !is_unspaced_script(c) => tokens.push(c),
            // The tokenizer keeps only letters, digits and what is not ASCII, so punctuation gets a private code point.
            _ if c.is_ascii() => tokens.extend([' ', char::from_u32(0xe000 + u32::from(c)).unwrap_or(' '), ' ']),
            _ => tokens.extend([' ', c, ' ']),
        }
    }
    tokens
}

/// Whether the body holds each word exactly, apart from case. This confirms a match from the index, which cannot tell
/// `a.b` from `a . b`.
pub(crate) fn has_words(body: &str, words: &str) -> bool {
    let body = names::fold(body);
    names::fold(words).split_whitespace().all(|word| body.contains(word))
}

impl Store {
    /// Adds to the index the messages that were stored since the last call.
    pub(crate) fn index_new_messages(&self) -> Result<()> {
        while self.read().and_then(|db| db.next_body(db.last_indexed()?))?.is_some() {
            self.write(|tx| {
                let mut after = tx.last_indexed()?;
                let mut bytes = 0;
                while let Some((number, body)) = tx.next_body(after)?.filter(|_| bytes < BATCH_BYTES) {
                    tx.execute("INSERT INTO words (rowid, tokens) VALUES (?1, ?2)", (number, tokens(&body)))?;
                    after = number;
                    // Even an empty body costs a row.
                    bytes += body.len() + 16;
                }
                tx.set_mark(Mark::Indexed, "", "", after)
            })?;
        }
        Ok(())
    }
}

impl Db<'_> {
    /// The number of the last message that is in the index.
    fn last_indexed(&self) -> Result<i64> {
        Ok(self.mark(Mark::Indexed, "", "")?.map_or(i64::MIN, |(number, _)| number))
    }

    /// The number and body of the first message after the number `after`. A damaged body counts as empty.
    fn next_body(&self, after: i64) -> Result<Option<(i64, String)>> {
        let query = "SELECT message, body FROM bodies WHERE message > ?1 ORDER BY message LIMIT 1";
        Ok(self.rows(query, [after], |row| Ok((row.get(0)?, row.get(1).unwrap_or_default())))?.pop())
    }

    /// The numbers of the last `most` messages before the number `before` that may have the words, oldest first.
    /// `has_words` tells which of them really do.
    pub(crate) fn matching(&self, words: &str, before: i64, most: usize) -> Result<Vec<i64>> {
        let phrases: Vec<String> = words.split_whitespace().map(|word| format!("\"{}\"", tokens(word))).collect();
        let query = "SELECT rowid FROM words WHERE words MATCH ?1 AND rowid < ?2 ORDER BY rowid DESC LIMIT ?3";
        let values = (phrases.join(" "), before, i64::try_from(most).unwrap_or(i64::MAX));
        Ok(self.rows(query, values, |row| row.get(0))?.into_iter().rev().collect())
    }
}
