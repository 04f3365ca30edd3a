//! How a login talks to the person at the terminal.

/// The person who runs a foreground command.
pub trait Terminal {
    fn tell(&self, line: &str);
    /// Returns what the person types, or `None` if they gave no answer. Without `echo`, the typing is hidden.
    fn ask(&self, prompt: &str, echo: bool) -> Option<String>;
}
