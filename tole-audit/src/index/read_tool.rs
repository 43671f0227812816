//! `read_history`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tole_core::{
    Cover, Direction, Entries, Entry, Facts, Output, Part, Permit, Plan, Record, Risk, Seq,
    StorageError, Store, Tool, ToolContext, ToolError, ToolSpec, checked_entry, find_session,
    text::{clip, headline},
};

use super::{
    said::{Said, said},
    search_tool::{THIS_SESSION, citation},
};
use crate::removal::{READ_TOOL, SEARCH_TOOL};

const COUNT_DEFAULT: usize = 7;
const COUNT_MAX: usize = 50;
const HIT_BYTES_MAX: usize = 16 << 10;
/// The other messages share this.
const AROUND_BYTES_MAX: usize = 24 << 10;
/// How many entries are looked through, on each side, for those that say something.
const ENTRIES_MAX: usize = 2000;

/// The tool `read_history`, which opens a hit of `search_history` with the messages around it.
pub struct ReadHistory {
    stores: Vec<Arc<dyn Store>>,
    spec: ToolSpec,
}

#[derive(Deserialize)]
struct Arguments {
    session: String,
    seq: Seq,
    count: Option<usize>,
}

impl ReadHistory {
    /// Reads the sessions of `stores`.
    pub fn new(stores: Vec<Arc<dyn Store>>) -> Self {
        let parameters = json!({
            "type": "object",
            "properties": {
                "session": {"type": "string"},
                "seq": {"type": "integer"},
                "count": {"type": "integer"},
            },
            "required": ["session", "seq"],
        });
        Self { stores, spec: ToolSpec::new(READ_TOOL, "Read around a hit.", parameters) }
    }
}

impl Tool for ReadHistory {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Arguments { session, seq, .. } = self.spec.parse(arguments)?;
        let title = format!("{}, seq {seq}", headline(&session, 200));
        // Whoever keeps the model from searching other sessions keeps it from reading them.
        Ok(Plan::new(Risk::ReadOnly, title, "it only reads past sessions")
            .part(Part::text(session, Cover::Free))
            .part(Part::text("", Cover::Alias).of_tool(SEARCH_TOOL)))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Arguments { session, seq, count } = self.spec.parse(permit.arguments())?;
        let stores: Vec<_> = self.stores.iter().map(|store| &**store).collect();
        let (store, id) = match session.trim() {
            THIS_SESSION | "this" | "" => find_session(&stores, &context.session().to_string()),
            wanted => find_session(&stores, wanted).or_else(|error| {
                wanted
                    .strip_prefix("session ")
                    .map_or(Err(error), |name| find_session(&stores, name))
            }),
        }?;
        let record = store.read(id)?;
        let last = record.head().seq;
        if seq > last {
            return Err(ToolError::new(format!("There is no seq {seq}: the last is {last}.")));
        }
        let count = count.filter(|count| *count > 0).unwrap_or(COUNT_DEFAULT).min(COUNT_MAX);
        let mut shown =
            read(&*record, seq.saturating_sub(1), Direction::Backward, (count - 1) / 2)?;
        shown.reverse();
        shown.extend(read(&*record, seq, Direction::Forward, count - shown.len())?);

        let name = Facts::of(record.head())?.name;
        let mut output = Output::ok(if shown.is_empty() { "Nothing is said there." } else { "" });
        for (entry, Said { text, untrusted }) in shown {
            let bytes_max = if entry.seq == seq { HIT_BYTES_MAX } else { AROUND_BYTES_MAX / count };
            let text = context.secrets().redact(&text);
            let citation =
                citation(id, name.as_deref(), entry.seq, &entry.at, &entry.kind, context);
            output = output.append(&format!("{citation} {}", clip(&text, bytes_max)));
            if untrusted {
                output = output.untrusted();
            }
        }
        Ok(output)
    }
}

/// The first `count` entries that say something, each checked against its hash.
fn read(
    record: &dyn Record,
    from: Seq,
    direction: Direction,
    count: usize,
) -> Result<Vec<(Entry, Said)>, StorageError> {
    let mut found = Vec::new();
    for entry in Entries::new(record, from, direction).take(ENTRIES_MAX) {
        if found.len() >= count {
            break;
        }
        let entry = entry?;
        if let Some(said) = said(&entry, Some(record)) {
            found.push((checked_entry(record, entry.seq)?, said));
        }
    }
    Ok(found)
}
