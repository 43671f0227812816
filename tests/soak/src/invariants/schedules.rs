//! Invariants of schedules, all of which are due each second.

use std::collections::BTreeMap;

use super::evidence::Evidence;
use crate::error::{Result, ensure};

/// No second is left out, a due time that has ended stays so, and it has one run.
pub(super) fn each_due_time_has_one_row(Evidence { round, .. }: &Evidence<'_>) -> Result {
    for (id, session) in &round.after.sessions {
        let mut rows = BTreeMap::new();
        for entry in session.of_kind("occurrence") {
            let row = (entry.payload["status"].as_str(), entry.payload["session"].as_str());
            for due in entry.payload["due"].as_array().into_iter().flatten() {
                let due = due.as_str().unwrap_or_default();
                let Some((status, run)) = rows.insert(due, row) else { continue };
                ensure!(matches!(status, Some("running" | "waiting")), "{id} has {due} twice");
                ensure!(run == row.1, "{due} of {id} has two runs");
            }
        }
        // The time of a run by hand has milliseconds.
        let second = |due: &&str| due.strip_suffix('Z')?.rsplit(':').next()?.parse::<u8>().ok();
        let seconds: Vec<_> = rows.keys().filter_map(second).collect();
        let has_gap = seconds.windows(2).any(|pair| (pair[0] + 1) % 60 != pair[1]);
        ensure!(!has_gap, "{id} leaves out a due time: {:?}", rows.keys());
    }
    Ok(())
}
