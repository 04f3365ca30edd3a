//! The `[limits]` of `config.toml`.

use std::time::Duration;

use serde::Deserialize;

use super::{Envelope, Result};
use crate::os::time;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    #[serde(deserialize_with = "positive")]
    pub body_bytes: usize,
    #[serde(deserialize_with = "positive")]
    pub frame_bytes: usize,
    #[serde(deserialize_with = "positive")]
    pub queue_messages: usize,
    #[serde(deserialize_with = "positive")]
    pub peer_bytes: u64,
    #[serde(deserialize_with = "positive")]
    pub attachment_bytes: u64,
    #[serde(deserialize_with = "positive")]
    pub attachment_files: usize,
    #[serde(deserialize_with = "positive")]
    pub workspace_files: usize,
    #[serde(deserialize_with = "positive")]
    pub peer_attachment_bytes: u64,
    #[serde(deserialize_with = "positive")]
    pub programs: usize,
    #[serde(deserialize_with = "duration")]
    pub acceptance: Duration,
    #[serde(deserialize_with = "duration")]
    pub turn: Duration,
    #[serde(deserialize_with = "duration")]
    pub approval: Duration,
    #[serde(deserialize_with = "duration")]
    pub shell: Duration,
    #[serde(deserialize_with = "duration")]
    pub expiry: Duration,
    #[serde(deserialize_with = "duration")]
    pub history: Duration,
    #[serde(deserialize_with = "duration")]
    pub first_retry: Duration,
    #[serde(deserialize_with = "duration")]
    pub discovery: Duration,
    #[serde(deserialize_with = "duration")]
    pub connect: Duration,
    #[serde(deserialize_with = "duration")]
    pub link_idle: Duration,
    #[serde(deserialize_with = "duration")]
    pub link_silence: Duration,
    #[serde(deserialize_with = "positive")]
    pub log_bytes: u64,
    #[serde(deserialize_with = "positive")]
    pub max_chain: u32,
    #[serde(deserialize_with = "duration")]
    pub chain_idle: Duration,
    #[serde(deserialize_with = "positive")]
    pub wakes_per_hour: u32,
    #[serde(deserialize_with = "positive")]
    pub creations_per_hour: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 512 << 10,
            frame_bytes: 4 << 20,
            queue_messages: 10_000,
            peer_bytes: 1 << 30,
            attachment_bytes: 1 << 30,
            attachment_files: 10_000,
            workspace_files: 100_000,
            peer_attachment_bytes: 10 << 30,
            programs: 16,
            acceptance: Duration::from_secs(60),
            turn: Duration::from_hours(6),
            approval: Duration::from_hours(1),
            shell: Duration::from_secs(10),
            expiry: time::DAY,
            history: 30 * time::DAY,
            first_retry: Duration::from_secs(1),
            discovery: Duration::from_secs(5),
            connect: Duration::from_secs(15),
            link_idle: Duration::from_hours(8),
            link_silence: Duration::from_secs(45),
            log_bytes: 8 << 20,
            max_chain: 40,
            chain_idle: Duration::from_mins(15),
            wakes_per_hour: 120,
            creations_per_hour: 10,
        }
    }
}

/// Refuses a limit of zero. It would stop all mail, and someone who writes it may well mean "no limit".
fn above_zero<T: Default + PartialEq, E: serde::de::Error>(limit: T) -> Result<T, E> {
    if limit == T::default() { Err(E::custom("a limit must be more than zero")) } else { Ok(limit) }
}

fn positive<'a, D: serde::Deserializer<'a>, T: Deserialize<'a> + Default + PartialEq>(
    source: D,
) -> Result<T, D::Error> {
    above_zero(T::deserialize(source)?)
}

fn duration<'a, D: serde::Deserializer<'a>>(source: D) -> Result<Duration, D::Error> {
    above_zero(humantime_serde::deserialize(source)?)
}

const MAX_BACKOFF: Duration = Duration::from_mins(5);

impl Limits {
    /// How long a message may wait if its sender does not say.
    pub(crate) fn ttl_of(&self, envelope: &Envelope) -> Duration {
        if envelope.parent().is_some() || envelope.to.is_mailbox() { self.history } else { self.expiry }
    }

    /// How long to wait after so many failures in a row.
    pub fn retry_after(&self, failures: u32) -> Duration {
        let first = self.first_retry.max(Duration::from_millis(10));
        first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(MAX_BACKOFF)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_back_off_doubles_up_to_its_cap() {
        let waits = [1, 2, 3, 9, 10, u32::MAX].map(|failures| Limits::default().retry_after(failures).as_secs());
        assert_eq!(waits, [1, 2, 4, 256, 300, 300]);
    }
}
