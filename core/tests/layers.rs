//! Each layer of the crate uses only those before it, so there is no circle.

#![cfg(test)]

use std::{fs, path::Path};

const LAYERS: [&str; 9] = ["os", "model", "store", "directory", "provider", "mail", "delivery", "peer", "views"];

/// The first names of the paths that follow `crate::`, also within braces.
fn layers_named(source: &str) -> Vec<String> {
    let mut named = vec![];
    for path in source.split("crate::").skip(1) {
        let (mut depth, mut is_first) = (0, true);
        for piece in path.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
            let name = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
            if !name.is_empty() && std::mem::take(&mut is_first) {
                named.push(name.into());
            }
            depth += i32::from(piece.ends_with('{')) - i32::from(piece.ends_with('}'));
            is_first |= depth == 1 && piece.ends_with(',');
            if depth == 0 {
                break;
            }
        }
    }
    named
}

fn check(path: &Path, allowed: &[&str]) {
    if path.is_dir() {
        return path.read_dir().unwrap().for_each(|entry| check(&entry.unwrap().path(), allowed));
    }
    let source = fs::read_to_string(path).unwrap();
    // The fuzz checks stand beside the layers.
    for name in layers_named(&source).iter().filter(|name| *name != "fuzz") {
        assert!(allowed.contains(&name.as_str()), "{} uses `{name}`", path.display());
    }
}

#[test]
fn no_layer_uses_a_later_one() {
    assert_eq!(
        layers_named("use crate::{\n os::{a, b}, mail::Mail,\n};\ncrate::peer::x(y, z)"),
        ["os", "mail", "peer"]
    );
    for (index, layer) in LAYERS.iter().enumerate() {
        check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer), &LAYERS[..=index]);
    }
}
