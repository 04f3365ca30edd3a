//! Turning a JavaScript plugin and the module that it imports into the single file that a vendor loads.

/// `source`, with `module` in the place of each line that ends in `import`.
pub(super) fn inline(source: &str, import: &str, module: &str) -> String {
    // The module's exports are made private, since a vendor may take every export of the file for a plugin.
    let module = module.replace("\nexport ", "\n");
    source.lines().flat_map(|line| [if line.ends_with(import) { &module } else { line }, "\n"]).collect()
}
