//! One TSV cell: how values are spelled, and how any text stays one harmless cell.

use std::{borrow::Cow, path::PathBuf};

use jiff::Timestamp;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::Source;
use crate::model::{Access, AgentKey, AgentName, AllowedCommand, Approvals, NodeName, Presence, Role};

/// Marks a cell that has backslash escapes, and stops a spreadsheet from reading it as a formula. Other cells are
/// literal, so a hand-written `C:\new` means what it says.
const GUARD: char = '\'';

pub(super) fn escape(text: &str) -> Cow<'_, str> {
    let risky = text.starts_with(['=', '+', '-', '@', '"', GUARD]) || text.trim() != text;
    if !risky && !text.contains(char::is_control) {
        return text.into();
    }
    let mut cell = String::from(GUARD);
    for (index, c) in text.char_indices() {
        let last = index + c.len_utf8() == text.len();
        match c {
            '\\' => cell.push_str(r"\\"),
            _ if c.is_control() || (last && c.is_whitespace()) => cell.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => cell.push(c),
        }
    }
    cell.into()
}

pub(super) fn unescape(cell: &str) -> Cow<'_, str> {
    let Some(mut rest) = cell.trim().strip_prefix(GUARD) else { return cell.trim().into() };
    let mut text = String::new();
    while let Some((plain, escaped)) = rest.split_once('\\') {
        text.push_str(plain);
        let coded = escaped.strip_prefix('u').and_then(|digits| digits.split_at_checked(4));
        let decoded = coded.and_then(|(hex, after)| Some((char::from_u32(u32::from_str_radix(hex, 16).ok()?)?, after)));
        let (c, after) = decoded.unwrap_or(('\\', escaped.strip_prefix('\\').unwrap_or(escaped)));
        text.push(c);
        rest = after;
    }
    (text + rest).into()
}

pub(crate) trait Cell: Sized {
    /// Reads text that is not empty.
    fn read(text: &str) -> Result<Self, String>;
    fn write(&self) -> String;
}

macro_rules! cells_by_from_str {
    ($($name:ty),*) => {$(
        impl Cell for $name {
            fn read(text: &str) -> Result<Self, String> {
                text.parse::<Self>().map_err(|error| error.to_string())
            }

            fn write(&self) -> String {
                self.to_string()
            }
        }
    )*};
}
cells_by_from_str!(String, NodeName, AgentName, AgentKey, AllowedCommand, Role);

fn word<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    T::deserialize(text.to_ascii_lowercase().into_deserializer()).map_err(|error: value::Error| error.to_string())
}

macro_rules! cells_by_json_name {
    ($($name:ty),*) => {$(
        impl Cell for $name {
            fn read(text: &str) -> Result<Self, String> {
                word(text)
            }

            fn write(&self) -> String {
                self.to_string()
            }
        }
    )*};
}
cells_by_json_name!(Presence, Access, Approvals, Source);

impl Cell for u16 {
    fn read(text: &str) -> Result<Self, String> {
        // A spreadsheet or a data frame saves a whole number as `2222.0`.
        let whole = text.split_once(['.', ',']).filter(|(_, decimals)| matches!(*decimals, "0" | "00"));
        whole
            .map_or(text, |(whole, _)| whole)
            .parse()
            .map_err(|_| format!("`{text}` is not a number up to {}", Self::MAX))
    }

    fn write(&self) -> String {
        self.to_string()
    }
}

impl Cell for Timestamp {
    fn read(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("`{text}` is not a time with its zone, such as 2026-01-31T09:00:00Z"))
    }

    fn write(&self) -> String {
        self.to_string()
    }
}

impl Cell for bool {
    fn read(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" | "1" => Ok(true),
            "false" | "no" | "n" | "off" | "0" => Ok(false),
            _ => Err(format!("`{text}` is neither true nor false")),
        }
    }

    fn write(&self) -> String {
        self.to_string()
    }
}

impl Cell for PathBuf {
    fn read(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }

    fn write(&self) -> String {
        self.display().to_string()
    }
}

impl<T: Cell> Cell for Option<T> {
    fn read(text: &str) -> Result<Self, String> {
        T::read(text).map(Some)
    }

    fn write(&self) -> String {
        self.as_ref().map(T::write).unwrap_or_default()
    }
}

/// Items are separated by commas, so no item holds one.
impl<T: Cell> Cell for Vec<T> {
    fn read(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::read).collect()
    }

    fn write(&self) -> String {
        self.iter().map(T::write).collect::<Vec<_>>().join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_one_harmless_cell_that_reads_back() {
        for text in ["=1+1", "-x", "@a", "'q", "\"q\"", "a\tb\r\nc", " a ", r"=C:\u0041\\", "é\u{85}", "plain"] {
            let cell = escape(text);
            assert!(!cell.contains(char::is_control) && !cell.starts_with(['=', '+', '-', '@', '"']), "{cell}");
            assert_eq!(unescape(&cell), text);
        }
    }

    #[test]
    fn a_cell_that_a_person_writes_is_taken_as_meant() {
        assert_eq!(unescape(r" C:\new\table "), r"C:\new\table");
        assert_eq!(["2222.0", "22,00", "22"].map(u16::read), [Ok(2222), Ok(22), Ok(22)]);
        assert!(["22.5", "2.000", "22.", ".0"].map(u16::read).iter().all(Result::is_err));
    }
}
