//! The calls of earlier turns that may have had an effect.

use std::collections::HashMap;

use crate::{
    Branch, CallReport, Direction, Entries, Entry, Payload, Record, Risk, Seq, StorageError,
    text::headline,
};

const LINE_CHARS_MAX: usize = 200;
const LINES_MAX: usize = 50;

/// The Write and Destructive calls of the last turns whose outcome nobody has been told of.
pub(super) fn unreported(record: &dyn Record) -> Result<Vec<CallReport>, StorageError> {
    let mut newest_first = Vec::new();
    for entry in Branch::new(record) {
        let payload = entry?.read()?;
        match &payload {
            // The turn that began here was cautious only if the one before it was not reported.
            Payload::TurnEnd(end) if !end.unreported => break,
            _ => newest_first.push(payload),
        }
    }
    let mut reports = effects(newest_first.into_iter().rev());
    reports.retain(|report| report.status == crate::CallStatus::Unknown);
    Ok(reports)
}

/// The model's Write and Destructive calls after `seq` on any branch, each in a line.
pub(super) fn effects_after(record: &dyn Record, seq: Seq) -> Result<Vec<String>, StorageError> {
    let entries = Entries::new(record, seq, Direction::Forward);
    let payloads = entries.map(|entry| entry.and_then(|entry: Entry| entry.read()));
    let reports = effects(payloads.collect::<Result<Vec<_>, _>>()?);
    let line = |call: &CallReport| {
        format!("{} {} ({})", call.tool, headline(&call.arguments, LINE_CHARS_MAX), call.status)
    };
    Ok(reports[reports.len().saturating_sub(LINES_MAX)..].iter().map(line).collect())
}

/// The reports of the model's calls that started above ReadOnly.
fn effects(payloads: impl IntoIterator<Item = Payload>) -> Vec<CallReport> {
    let mut calls = HashMap::new();
    let mut approval = None;
    let mut started = None;
    let mut reports = Vec::new();
    for payload in payloads {
        match payload {
            Payload::Assistant(reply) => {
                calls = reply.calls.into_iter().map(|call| (call.id.clone(), call)).collect();
            }
            Payload::Approval(decided) => approval = Some(decided),
            Payload::ToolStarted(start) => started = Some(start),
            Payload::ToolResult(result) => {
                if let Some(start) = started.take().filter(|start| start.risk > Risk::ReadOnly)
                    && let Some(call) = calls.get(&result.call)
                {
                    reports.push(CallReport::new(call, &start.title, approval.as_ref(), result));
                }
            }
            _ => {}
        }
    }
    reports
}
