//! Comparing the index with the record.

use std::collections::HashMap;

use rusqlite::{Connection, Row};
use tole_core::{Digest, Entry, Json, SessionId, SessionInfo};

use super::{
    database::{self, SEARCH_FILE, SQL_FILE},
    handle::Index,
    refresh::{Cursor, cursors},
    search, tables,
};
use crate::error::Error;

type Compare = fn(&Connection, &[SessionInfo]) -> rusqlite::Result<bool>;

impl Index {
    /// Compares the index with the record, and builds anew each file that differs. Returns the
    /// names of those files. A file that is merely behind is left for its next use.
    pub fn verify(&self) -> Result<Vec<&'static str>, Error> {
        let files: [(_, _, Compare); 2] = [
            (SQL_FILE, tables::schema(), tables_agree),
            (SEARCH_FILE, search::SCHEMA.to_owned(), words_agree),
        ];
        let mut spoiled = Vec::new();
        for (name, schema, agrees) in files {
            let path = self.folder.join(name);
            if !path.exists() {
                continue;
            }
            let _lock = match self.lock() {
                Err(Error::Index { .. }) if database::read_only(&path).is_ok() => None,
                lock => Some(lock?),
            };
            let check = || -> rusqlite::Result<bool> {
                let db = database::read_only(&path)?;
                // Another release's file is replaced at its next use, and never read.
                let is_outdated = database::user_version(&db)? != database::version(&schema);
                Ok(is_outdated || is_intact(&db, &schema)? && agrees(&db, &self.list().sessions)?)
            };
            let is_unreadable = |error: rusqlite::Error| {
                error.sqlite_error_code() == Some(rusqlite::ErrorCode::CannotOpen)
                    || error.sqlite_error_code() == Some(rusqlite::ErrorCode::ReadOnly)
            };
            // A file that cannot be opened, as in a read-only folder, answers no query either.
            if database::was_changed(&path) || !check().unwrap_or_else(is_unreadable) {
                database::delete(&path).map_err(|error| self.failed(error))?;
                spoiled.push(name);
            }
        }
        if spoiled.contains(&SQL_FILE) {
            self.sql()?;
        }
        if spoiled.contains(&SEARCH_FILE) {
            self.search("index", 0).map(drop)?;
        }
        Ok(spoiled)
    }
}

/// Whether its pages are sound, and its tables and views are those of `schema`.
fn is_intact(db: &Connection, schema: &str) -> rusqlite::Result<bool> {
    let definitions = |db: &Connection| -> rusqlite::Result<Vec<Option<String>>> {
        let mut query = db.prepare("SELECT sql FROM sqlite_schema ORDER BY name")?;
        query.query_map([], |row| row.get(0))?.collect()
    };
    let fresh = Connection::open_in_memory()?;
    database::create_tables(&fresh, schema)?;
    let verdict: String = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    Ok(verdict == "ok" && definitions(db)? == definitions(&fresh)?)
}

/// The rows of each session must form the chain that ends at its cursor. Every use of the index
/// checks that the record still has the cursor's entry, so they are then the record's own.
fn tables_agree(db: &Connection, sessions: &[SessionInfo]) -> rusqlite::Result<bool> {
    let cursors = cursors(db)?;
    let listed: HashMap<_, _> = sessions.iter().map(|info| (info.id, info)).collect();
    let strays = "SELECT (SELECT count(*) FROM sessions) != ?1 OR EXISTS (
                      SELECT 1 FROM entries WHERE session NOT IN (SELECT id FROM sessions))";
    if db.query_row(strays, [cursors.len() as i64], |row| row.get(0))? {
        return Ok(false);
    }
    for (id, Cursor { hash, .. }) in cursors {
        // A session without a hash is read anew at every use.
        let Some(hash) = hash else { continue };
        if chain_end(db, id)?.is_none_or(|end| *end.as_bytes() != hash) {
            return Ok(false);
        }
        if let Some(info) = listed.get(&id).filter(|info| *info.hash.as_bytes() == hash) {
            let query = "SELECT 1 FROM sessions WHERE id = ?1 AND coalesce(name, ?2) IS ?2
                             AND title IS ?3 AND workspace IS ?4 AND hash = ?5";
            let row =
                (id.to_string(), &info.name, &info.title, &info.workspace, info.hash.to_string());
            if !db.prepare_cached(query)?.exists(row)? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// The hash of the session's last row, or `None` if a row fails its hash.
fn chain_end(db: &Connection, id: SessionId) -> rusqlite::Result<Option<Digest>> {
    let mut query = db.prepare_cached(
        "SELECT seq, id, parent, at, kind, payload, hash FROM entries WHERE session = ?1
         ORDER BY seq",
    )?;
    let mut rows = query.query([id.to_string()])?;
    let mut previous = Digest::default();
    while let Some(row) = rows.next()? {
        match entry(row).filter(|entry| entry.check_hash(&previous).is_ok()) {
            Some(entry) => previous = entry.hash,
            None => return Ok(None),
        }
    }
    Ok(Some(previous))
}

fn entry(row: &Row<'_>) -> Option<Entry> {
    let text = |column| row.get::<_, String>(column).ok();
    Some(Entry {
        seq: row.get::<_, i64>(0).ok()?.cast_unsigned(),
        id: text(1)?.parse().ok()?,
        parent: text(2).map(|parent| parent.parse()).transpose().ok()?,
        at: text(3)?,
        kind: text(4)?,
        payload: Json::from_text(text(5)?).ok()?,
        hash: text(6)?.parse().ok()?,
    })
}

/// The file holds no text to compare, and each hit is checked against the record as it is shown.
fn words_agree(db: &Connection, _: &[SessionInfo]) -> rusqlite::Result<bool> {
    let query = "SELECT (SELECT count(*) FROM texts) = (SELECT count(*) FROM words)";
    db.query_row(query, [], |row| row.get(0))
}
