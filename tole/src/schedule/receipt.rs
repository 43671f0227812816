//! What a run did, from its record and not from its model's words.

use std::collections::{BTreeMap, BTreeSet};

use tole_core::{CallStatus, Direction, Entries, Payload, Record, StorageError, Usage};

const NAMES_SHOWN_MAX: usize = 8;

pub(super) fn receipt(record: &dyn Record) -> Result<String, StorageError> {
    let mut calls = BTreeMap::<String, u64>::new();
    let mut files = BTreeSet::new();
    let mut statuses = Vec::new();
    let mut totals = Usage::default();
    for entry in Entries::new(record, 0, Direction::Forward) {
        let payload = entry?.read()?;
        payload.usage().iter().for_each(|usage| totals.add_request(usage));
        if let Payload::ToolResult(result) = payload {
            *calls.entry(result.tool).or_default() += 1;
            files.extend(result.changes.into_iter().map(|change| change.path));
            statuses.push(result.status);
        }
    }
    let calls = calls.into_iter().map(|(tool, count)| format!("{tool} ×{count}")).collect();
    let mut parts = vec![
        listed(statuses.len(), ("call", "calls"), calls),
        listed(files.len(), ("file changed", "files changed"), files.into_iter().collect()),
    ];
    let troubles = [
        (CallStatus::Error, "failed"),
        (CallStatus::Denied, "denied"),
        (CallStatus::Unknown, "with unknown outcome"),
    ];
    for (trouble, words) in troubles {
        let count = statuses.iter().filter(|status| **status == trouble).count();
        parts.extend((count > 0).then(|| format!("{count} {words}")));
    }
    parts.push(match (totals.total_tokens(), totals.cost) {
        (tokens, Some(cost)) => format!("{tokens} tokens, cost {cost:.4}"),
        (0, None) => "no tokens reported".to_owned(),
        (tokens, None) => format!("{tokens} tokens, cost unknown"),
    });
    Ok(format!("Receipt: {}.", parts.join("; ")))
}

fn listed(count: usize, (one, many): (&str, &str), mut names: Vec<String>) -> String {
    if names.len() > NAMES_SHOWN_MAX {
        names.truncate(NAMES_SHOWN_MAX);
        names.push("…".to_owned());
    }
    // A name may hold a line break, and would then seem to end the receipt.
    let names = names.join(", ").replace(char::is_control, " ");
    match count {
        0 => format!("no {many}"),
        1 => format!("1 {one} ({names})"),
        _ => format!("{count} {many} ({names})"),
    }
}
