use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use rusqlite::{Connection, types::Value as Cell};
use serde_json::Value;
use tempfile::TempDir;
use tole_core::{
    Answer, FnTool, Question, Removal, Reply, Risk, ScriptedProvider, Session, SessionBuilder,
    SessionId,
};
use tole_store_sqlite::SqliteStore;

pub(crate) fn new_store() -> (TempDir, SqliteStore) {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::new(folder.path().join("tole.db"));
    (folder, store)
}

/// A session with a tool of each tier, and a person who refuses whatever mentions `keep`.
pub(crate) fn assistant(replies: impl IntoIterator<Item = Reply>) -> SessionBuilder {
    let echo = |name, risk| {
        FnTool::new(name, "", risk, |said: Value, _| {
            Ok(said["say"].as_str().unwrap_or("").to_owned())
        })
    };
    let person = |question: &Question| match question.arguments.contains("keep") {
        true => Answer::No { reason: Some("not that".into()) },
        false => Answer::Yes,
    };
    Session::builder()
        .tool(echo("look", Risk::ReadOnly))
        .tool(echo("change", Risk::Write))
        .tool(echo("wipe", Risk::Destructive))
        .approver(person)
        .provider(ScriptedProvider::new(replies))
}

pub(crate) fn one_turn(store: &SqliteStore, text: &str) -> SessionId {
    let mut session = assistant([Reply::text("ok")]).draft(store).unwrap();
    session.send(text).unwrap();
    session.id()
}

pub(crate) fn removal(id: SessionId) -> Removal {
    Removal { id, at: "2026-01-02T03:04:05.678Z".into(), hash: None, moved_to: None }
}

pub(crate) fn connect(store: &SqliteStore) -> Connection {
    Connection::open(store.path()).unwrap()
}

/// The rows of a query as `sqlite3` prints them. That program, if it is installed, must agree.
pub(crate) fn rows(store: &SqliteStore, query: &str) -> Vec<String> {
    let show = |cell| match cell {
        Cell::Text(text) => text,
        Cell::Integer(number) => number.to_string(),
        Cell::Real(number) => number.to_string(),
        Cell::Null | Cell::Blob(_) => String::new(),
    };
    let db = connect(store);
    let mut statement = db.prepare(query).unwrap();
    let columns = statement.column_count();
    let line = |row: &rusqlite::Row| {
        Ok((0..columns).map(|i| show(row.get_unwrap(i))).collect::<Vec<_>>().join("|"))
    };
    let rows: Vec<_> = statement.query_map([], line).unwrap().map(Result::unwrap).collect();
    match Command::new("sqlite3")
        .args(["-batch", "-list", "-noheader"])
        .arg(store.path())
        .arg(query)
        .output()
    {
        Ok(stock) => {
            assert!(stock.status.success(), "{stock:?}");
            assert_eq!(String::from_utf8(stock.stdout).unwrap().lines().collect::<Vec<_>>(), rows);
        }
        Err(_) => tole_mock::skip("sqlite3 is not installed"),
    }
    rows
}

pub(crate) fn wal(store: &SqliteStore) -> PathBuf {
    store.path().with_extension("db-wal")
}

/// Everything below `folder`, folders included.
pub(crate) fn paths(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(paths(&path));
        }
        found.push(path);
    }
    found.sort();
    found
}

/// No connection may be open: closing a file of the database would release its locks.
pub(crate) fn holds(folder: &Path, text: &str) -> bool {
    let mut files = paths(folder).into_iter().filter_map(|path| fs::read(path).ok());
    files.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}
