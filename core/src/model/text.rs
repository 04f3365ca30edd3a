//! Decoding, shortening, quoting and sanitizing text that comes from outside.

use std::{io, path::Path};

use super::{Error, Result};

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. `source` names the bytes in the error.
pub fn decode(bytes: &[u8], source: &str) -> Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, encoding, true) => {
            let line =
                1 + text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER).filter(|c| *c == '\n').count();
            Err(Error::invalid(format!("{source} is not valid {} at line {line}", encoding.name()))
                .hint("save it as UTF-8"))
        }
    }
}

/// The text of a file that people may edit; empty if there is no such file.
pub fn read(path: &Path) -> Result<String> {
    match fs_err::read(path) {
        Ok(bytes) => decode(&bytes, &path.display().to_string()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(error.into()),
    }
}

/// Whether a character could move a terminal's cursor, end a line or reorder what is shown.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One printable line of at most `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || is_unprintable(c)).filter(|word| !word.is_empty());
    let mut line: Vec<char> = words.flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(limit + 1).collect();
    if line.len() > limit {
        line.truncate(limit.saturating_sub(1));
        line.push('…');
    }
    line.into_iter().collect()
}

/// At most the first `bytes` of a text.
pub(crate) fn cut(mut text: String, bytes: usize) -> String {
    text.truncate(text.floor_char_boundary(bytes));
    text
}

/// Lower-case ASCII words joined by `-`.
pub(crate) fn slug(text: &str, limit: usize) -> String {
    let words: Vec<&str> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let joined: String = words.join("-").to_ascii_lowercase().chars().take(limit).collect();
    joined.trim_end_matches('-').into()
}

/// `word` as a POSIX shell must be given it to pass it on unchanged.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-@:+,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Masks the escaped surrogates in JSON, so that any parser accepts it. JavaScript may write half of a surrogate pair,
/// as when it cuts a text within an emoji, and strict parsers reject that.
pub fn hide_surrogates(json: &str) -> String {
    SURROGATE_STARTS.iter().fold(json.into(), |json, (start, mark)| json.replace(start, &format!("\\u0000{mark}")))
}

/// Undoes `hide_surrogates`.
pub fn show_surrogates(json: &str) -> String {
    SURROGATE_STARTS.iter().fold(json.into(), |json, (start, mark)| json.replace(&format!("\\u0000{mark}"), start))
}

/// The two ways in which an escaped surrogate can start, each with the noncharacter that stands for it while it is
/// masked. Unicode reserves noncharacters for a program's internal use.
const SURROGATE_STARTS: [(&str, char); 2] = [("\\ud", '\u{fdd0}'), ("\\uD", '\u{fdd1}')];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marked_encodings_decode_and_others_are_named() {
        assert_eq!(decode(b"\xef\xbb\xbfa\r\n", "x").unwrap(), "a\r\n");
        assert_eq!(decode(b"\xff\xfe\x1a\x4f", "x").unwrap(), "会");
        assert_eq!(decode(b"a\n\xbb\xe1\n", "a.txt").unwrap_err().detail, "a.txt is not valid UTF-8 at line 2");
    }

    #[test]
    fn an_excerpt_keeps_to_its_limit() {
        assert_eq!(excerpt("ab  cd", 5), "ab cd");
        assert_eq!(excerpt("ab cdé", 5), "ab c…");
    }
}
