//! How far a turn may go.

use serde::{Deserialize, Serialize};

use crate::{CallReport, CallStatus};

/// How many replies in a row may make the same failing calls.
const REPEATS_MAX: usize = 3;

/// How far a turn may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// The most replies in one turn; 100 by default.
    pub steps_max: u32,
    /// The most tokens in one turn; no limit by default.
    pub tokens_max: Option<u64>,
    /// The model's window. By default the server is asked, and failing that 128,000 is assumed
    /// until an error says otherwise.
    pub window_tokens: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps_max: 100, tokens_max: None, window_tokens: None }
    }
}

/// The first call of the last reply, if the last few replies made the same calls and all of them
/// failed. Within one reply the model has seen no failure yet, so replies are counted.
pub(super) fn repeated_failure<'a>(
    calls: &'a [CallReport],
    calls_per_reply: &[usize],
) -> Option<&'a CallReport> {
    let counts = calls_per_reply.last_chunk::<REPEATS_MAX>()?;
    let count = counts[0];
    if count == 0 || counts.iter().any(|other| *other != count) {
        return None;
    }
    let recent = &calls[calls.len().checked_sub(count * REPEATS_MAX)?..];
    let repeats = recent.iter().zip(recent[..count].iter().cycle()).all(|(call, first)| {
        let failed = matches!(call.status, CallStatus::Error | CallStatus::Denied);
        failed && call.tool == first.tool && call.arguments == first.arguments
    });
    repeats.then(|| &recent[0])
}
