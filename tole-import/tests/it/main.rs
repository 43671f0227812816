#![allow(clippy::unwrap_used, missing_docs)]

mod files;
mod formats;
mod losses;
mod more_formats;
mod own;

use std::io::Cursor;

use tole_core::{Direction, Entries, Entry, MemoryStore, Payload, Secrets, SessionId, Store};
use tole_import::{Error, Importer, Report};

const OPENAI: &str = include_str!("../fixtures/openai.json");
const PI: &str = include_str!("../fixtures/pi.jsonl");
const CLAUDE: &str = include_str!("../fixtures/claude-code.jsonl");
const CODEX: &str = include_str!("../fixtures/codex.jsonl");
const CHATGPT: &str = include_str!("../fixtures/chatgpt.json");
const ALL: [&str; 5] = [OPENAI, PI, CLAUDE, CODEX, CHATGPT];

fn import(store: &MemoryStore, file: impl AsRef<[u8]>) -> Result<Report, Error> {
    Importer::new(store).run(Cursor::new(file))
}

fn secrets(secret: &str) -> Secrets {
    let secrets = Secrets::default();
    secrets.add(secret);
    secrets
}

fn entries(store: &MemoryStore, id: SessionId) -> Vec<Entry> {
    let record = store.read(id).unwrap();
    Entries::new(&*record, 0, Direction::Forward).map(Result::unwrap).collect()
}

/// The conversation, one line for each thing said.
fn transcript(store: &MemoryStore, id: SessionId) -> Vec<String> {
    let line = |entry: Entry| match entry.read().unwrap() {
        Payload::User(user) => Some(format!("user: {}", user.text)),
        Payload::Assistant(reply) => {
            let thought = reply.reasoning.map(|text| format!("({text})"));
            let calls = reply.calls.iter().map(|call| format!("{}{}", call.tool, call.arguments));
            let text = Some(reply.text).filter(|text| !text.is_empty());
            let parts: Vec<_> = thought.into_iter().chain(text).chain(calls).collect();
            Some(format!("model: {}", parts.join(" ")))
        }
        Payload::ToolResult(end) => Some(format!("{} {}: {}", end.tool, end.status, end.output)),
        Payload::Summary(summary) => Some(format!("summary: {}", summary.text)),
        Payload::Context(context) => Some(format!("system: {}", context.system)),
        Payload::TurnEnd(end) => Some(format!("-- {}", end.outcome)),
        Payload::Notice(tole_core::payload::Notice::Note { text }) => Some(format!("note: {text}")),
        _ => None,
    };
    entries(store, id).into_iter().filter_map(line).collect()
}
