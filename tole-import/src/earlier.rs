//! What an earlier import took from a log that has grown since.

use std::collections::{HashSet, VecDeque};

use serde_json::json;
use tole_core::{
    Digest, Direction, Entries, EntryId, Payload, Record, Secrets, StorageError, payload::Notice,
};

pub(crate) const NO_RESULT: &str = "The imported log holds no result for this call.";
const LATE_RESULT: &str = "An earlier call, which had no result yet, returned:\n";

/// The parts of the session that the log has yet to repeat.
#[derive(Default)]
pub(crate) struct Earlier {
    parts: VecDeque<Part>,
    late_results_kept: HashSet<Digest>,
    /// Notes for the results that were still to come at the earlier import.
    pub(crate) late_results: Vec<String>,
}

struct Part {
    key: Digest,
    id: EntryId,
    at: String,
    lacks_result: bool,
}

pub(crate) enum Compared {
    /// The session has it, in this entry unless it is bookkeeping.
    Known(Option<EntryId>),
    /// The session has gone another way.
    Different,
    New,
}

impl Earlier {
    pub(crate) fn read(record: &dyn Record) -> Result<Self, StorageError> {
        let mut earlier = Self::default();
        for entry in Entries::new(record, 0, Direction::Forward) {
            let entry = entry?;
            match entry.read()? {
                Payload::Notice(Notice::Note { text }) if text.starts_with(LATE_RESULT) => {
                    earlier.late_results_kept.insert(Digest::of(text));
                }
                payload => {
                    let lacks_result =
                        matches!(&payload, Payload::ToolResult(end) if end.output == NO_RESULT);
                    let part = |key| Part { key, id: entry.id, at: entry.at.clone(), lacks_result };
                    earlier.parts.extend(key(&payload, &Secrets::new()).map(part));
                }
            }
        }
        Ok(earlier)
    }

    pub(crate) fn skip_to(&mut self, at: &str) {
        self.parts.retain(|part| *part.at >= *at);
    }

    pub(crate) fn compare(&mut self, payload: &Payload, secrets: &Secrets) -> Compared {
        if self.parts.is_empty() {
            return Compared::New;
        }
        let Some(key) = key(payload, secrets) else { return Compared::Known(None) };
        let Some(part) = self.parts.pop_front().filter(|part| part.key == key) else {
            return Compared::Different;
        };
        if let Payload::ToolResult(result) = payload
            && part.lacks_result
            && result.output != NO_RESULT
        {
            let note = format!("{LATE_RESULT}{}", secrets.redact(&result.output));
            if !self.late_results_kept.contains(&Digest::of(&note)) {
                self.late_results.push(note);
            }
        }
        Compared::Known(Some(part.id))
    }
}

/// What stays the same from one import to the next. Ids do not, and a result may have come since.
fn key(payload: &Payload, secrets: &Secrets) -> Option<Digest> {
    let texts = match payload {
        Payload::User(user) => vec![&user.text],
        Payload::Assistant(reply) => {
            [&reply.text].into_iter().chain(reply.calls.iter().map(|call| &call.tool)).collect()
        }
        Payload::ToolResult(result) => vec![&result.tool],
        Payload::Summary(summary) => vec![&summary.text],
        Payload::Notice(Notice::Note { text }) => vec![text],
        _ => return None,
    };
    let texts: Vec<_> = texts.into_iter().map(|text| secrets.redact(text)).collect();
    Some(Digest::of(json!([payload.kind(), texts]).to_string()))
}
