//! Keeping the passwords and passphrases that a person typed, so that workers can log in later. It needs their consent.

use axiowl_core::NodeRow;

use super::{
    dialler::{Dialler, Secret},
    keyring,
};

impl Dialler<'_> {
    /// Offers to put into the keyring those secrets without which a worker could not log in.
    pub(crate) fn offer_to_keep_secrets(&self, row: &NodeRow) {
        let Some(terminal) = self.terminal.filter(|_| !self.secrets.is_empty()) else { return };
        let mut worker = Dialler::new(self.node, None);
        worker.secrets = self.secrets.iter().map(|secret| Secret { used: false, ..secret.clone() }).collect();
        // Dial as a worker would, to see which secrets it uses. If even that fails, as when the server wants a one-time
        // code, keeping them would gain nothing.
        if worker.dial(row, true).is_err() {
            return;
        }
        for Secret { label, value, .. } in worker.secrets.into_iter().filter(|secret| secret.used) {
            let question =
                format!("Keep the {label} in the OS keyring, so that the link comes up by itself (yes/no)? ");
            if terminal.ask(&question, true).is_some_and(|answer| answer.trim().to_lowercase().starts_with('y'))
                && let Err(error) = keyring::keep(self.node, &row.node_id, &label, value)
            {
                terminal.tell(&format!("warning: {}\nhint: {}", error.detail, error.hint.unwrap_or_default()));
            }
        }
    }
}
