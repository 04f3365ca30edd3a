//! Describing a call of a vendor's tool to a person.

use serde_json::Value;

/// The tool's name, followed by the first of `main_arguments` that the call has as text.
pub(crate) fn describe(name: &str, arguments: &Value, main_arguments: &[&str]) -> String {
    let main = main_arguments.iter().find_map(|key| arguments[key].as_str());
    main.map_or_else(|| name.into(), |main| format!("{name} {main}"))
}
