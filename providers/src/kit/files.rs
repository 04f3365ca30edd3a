//! Small files and folders, a vendor's or ours. One that is missing or damaged reads as empty, not as an error.

use std::path::{Path, PathBuf};

use axiowl_core::{Result, os};
use percent_encoding::{AsciiSet, CONTROLS};
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs_err::read(path).ok()?).ok()
}

/// Writes without syncing, so it is only for files whose loss in a power cut is harmless.
pub(crate) fn write_json(path: &Path, note: &impl Serialize) -> Result<()> {
    Ok(os::overwrite(path, &serde_json::to_vec(note)?)?)
}

pub(crate) fn children(folder: &Path) -> Vec<PathBuf> {
    os::list(folder).unwrap_or_default().iter().map(|name| folder.join(name)).collect()
}

/// The path that a `file:` URI names on this machine.
pub(crate) fn path_of_uri(uri: &str) -> Option<PathBuf> {
    // On Windows the slash before the drive letter is not part of the path.
    let escaped = uri.strip_prefix(if cfg!(windows) { "file:///" } else { "file://" })?;
    let path = percent_encoding::percent_decode_str(escaped).decode_utf8().ok()?;
    Some(PathBuf::from(&*path)).filter(|path| path.is_absolute())
}

pub(crate) fn uri_of(path: &Path) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'#').add(b'?').add(b'\\');
    let path = path.display().to_string();
    let path = if cfg!(windows) { format!("/{}", path.replace('\\', "/")) } else { path };
    format!("file://{}", percent_encoding::utf8_percent_encode(&path, ESCAPED))
}

/// A safe file name derived from any text. The same text always gives the same name.
pub(crate) fn name_for(text: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_uri_is_a_path() {
        let (uri, path) = if cfg!(windows) { ("/c%3A", "c:") } else { ("/srv", "/srv") };
        assert_eq!(path_of_uri(&format!("file://{uri}/Zo%C3%AB%20B")), Some(format!("{path}/Zoë B").into()));
        let odd = PathBuf::from(format!("{path}/100% #é"));
        assert_eq!(path_of_uri(&uri_of(&odd)), Some(odd));
        for uri in ["vscode-remote://gpu/srv", "file://gpu/srv", "file:///%ff"] {
            assert_eq!(path_of_uri(uri), None);
        }
    }
}
