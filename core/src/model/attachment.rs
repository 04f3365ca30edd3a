//! The files that a message carries.

use std::{
    collections::HashSet,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

use super::{Error, Limits, NodeName, Reason, Result, names, names::checked_text, text};

const LONGEST_PART: usize = 255;
const LONGEST_NAME: usize = 1024;
/// A model is told the paths of no more files than this. The others are in the same folder.
pub const MOST_LISTED: usize = 50;

checked_text! {
    /// A SHA-256, in lower-case hexadecimal.
    Digest
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(digits: &str) -> Result<Self> {
        if digits.len() == 64 && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
            return Ok(Self(digits.into()));
        }
        Err(Error::invalid(format!("`{}` is not a SHA-256", text::excerpt(digits, 70))))
    }
}

impl From<sha2::Sha256> for Digest {
    fn from(hasher: sha2::Sha256) -> Self {
        Self(hex::encode(sha2::Digest::finalize(hasher)))
    }
}

checked_text! {
    /// A relative path, with `/` between its parts, that names an ordinary file below its folder on every system.
    FileName
}

impl FromStr for FileName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if name.len() <= LONGEST_NAME && name.split('/').all(|part| sanitize_part(part) == part) {
            return Ok(Self(name.into()));
        }
        Err(Error::invalid(format!("`{}` cannot be an attachment's name", text::excerpt(name, 80)))
            .hint(format!("give it a plain name, and a path of at most {LONGEST_NAME} bytes")))
    }
}

/// Makes one part of a path an ordinary file name on every system, by replacing or adding `_` where needed.
fn sanitize_part(part: &str) -> String {
    let part = part.replace(|c: char| text::is_unprintable(c) || r#"/\:*?"<>|"#.contains(c), "_");
    let stem = part.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    let is_port =
        |kind| stem.strip_prefix(kind).is_some_and(|it| it.chars().count() == 1 && it.contains(char::is_numeric));
    let is_device =
        ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str()) || is_port("COM") || is_port("LPT");
    // A `.git` folder that is saved into a project could bring hooks with it. Other names can mean the same folder,
    // because macOS ignores some characters and Windows has short names.
    let letters = String::from_iter(part.chars().filter(char::is_ascii)).to_ascii_lowercase();
    let is_git = letters == ".git" || letters == "git~1";
    let mut part = text::cut(if is_device || is_git { format!("_{part}") } else { part }, LONGEST_PART);
    if part.is_empty() || part.ends_with(['.', ' ']) {
        part.pop();
        part.push('_');
    }
    part
}

impl FileName {
    /// The valid name that is nearest to a local relative path.
    pub(crate) fn sanitized(path: &Path) -> Result<Self> {
        Vec::from_iter(path.iter().map(|part| sanitize_part(&part.to_string_lossy()))).join("/").parse()
    }

    pub(crate) fn below(&self, folder: &Path) -> PathBuf {
        self.0.split('/').fold(folder.into(), |path, part| path.join(part))
    }

    /// This name with a number before its extension, such as `plot-2.png`.
    pub(crate) fn numbered(&self, number: usize) -> Result<Self> {
        let start = self.0.rfind('/').map_or(0, |slash| slash + 1);
        let (stem, extension) = self.0.split_at(self.0.rfind('.').filter(|dot| *dot > start).unwrap_or(self.0.len()));
        format!("{stem}-{number}{extension}").parse()
    }

    /// A form that is equal for names which a case-insensitive file system would treat as the same file.
    pub(crate) fn folded(&self) -> String {
        names::fold(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: FileName,
    pub size: u64,
    pub sha256: Digest,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executable: bool,
}

/// An attachment as its reader gets it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received {
    #[serde(flatten)]
    pub file: Attachment,
    /// The reader's own copy, on the reader's node.
    #[serde(skip_deserializing)]
    pub path: Option<PathBuf>,
}

pub(crate) fn total_size(files: &[Attachment]) -> u64 {
    files.iter().fold(0, |total, file| total.saturating_add(file.size))
}

/// Refuses a list in which two files have the same name, or one file has the name of another's folder.
pub(crate) fn check_names(files: &[Attachment]) -> Result<()> {
    let clash = |file: &Attachment| {
        Error::invalid(format!("the attachment `{}` has the name of another, or of a folder", file.name))
            .hint("rename one of the two; letter case does not count")
    };
    let mut taken = HashSet::new();
    for file in files {
        if !taken.insert(file.name.folded()) {
            return Err(clash(file));
        }
    }
    let is_below_a_file =
        |name: &str| name.match_indices('/').any(|(end, _)| name.get(..end).is_some_and(|it| taken.contains(it)));
    files.iter().find(|file| is_below_a_file(&file.name.folded())).map_or(Ok(()), |file| Err(clash(file)))
}

impl Limits {
    /// Refuses attachments that are too many or too large for one message. `node` is named in the error.
    pub(crate) fn check_attachments(&self, files: usize, bytes: u64, node: &NodeName) -> Result<()> {
        let (most, limit) = if files > self.attachment_files {
            (format!("{} files", self.attachment_files), "attachment_files")
        } else if bytes > self.attachment_bytes {
            (format!("{} bytes", self.attachment_bytes), "attachment_bytes")
        } else {
            return Ok(());
        };
        Err(Error::new(Reason::TooLarge, format!("the attachments are more than the {most} that {node} takes"))
            .hint(format!("send less, or raise `limits.{limit}` in config.toml there")))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_name_that_could_choose_a_place_is_refused() {
        let bad = [
            "", "../x", "/etc/x", "a//b", "a/./b", "a/", r"a\b", "a:b", "CON", "con.txt", "d/LPT1", "COM²", "x.", "x ",
            "a\nb",
        ];
        for name in bad.into_iter().chain([".git/config", ".GIT", ".g\u{200c}it/x", "GIT~1/x", &"x".repeat(256)]) {
            assert!(name.parse::<FileName>().is_err(), "{name:?}");
        }
        for name in ["a", ".gitignore", "dir/plot 1.png", "会议/记录.txt", "console.log", "COM10"] {
            assert_eq!(name.parse::<FileName>().unwrap().as_str(), name);
        }
    }

    proptest! {
        #[test]
        fn a_part_that_was_made_harmless_is_taken(part in r"(?s)(CON|aux|\.git|[. ]|会|x{250}|.){0,5}") {
            prop_assert!(sanitize_part(&part).parse::<FileName>().is_ok());
        }
    }
}
