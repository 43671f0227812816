//! The audit tables of all stores behind one connection.
//!
//! The SQLite store's file is read in place. Every other store is copied into a file with the same
//! schema, and each audit name then unites the two, so that both halves use their own indexes.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};
use tole_core::{Entry, Facts, Head, SessionInfo, Store};
use tole_migrations::sqlite::{APPLICATION_ID, AUDIT_NAMES, MIGRATIONS};

use super::{
    Index, Sql,
    file::{BUSY_TIMEOUT, user_version},
    refresh::{Mirror, Target},
};
use crate::Error;

pub(super) const FILE: &str = "sql.db";
const NATIVE_KIND: &str = "sqlite";

/// The store's triggers guard the record. A copy must be free to drop a session, and a check
/// before each insert would slow it.
const UNGUARD: &str = "
    DROP TRIGGER entries_no_replace; DROP TRIGGER entries_no_delete;
    DROP TRIGGER sessions_no_delete; DROP TRIGGER removals_no_delete;
    DROP TRIGGER sessions_no_replace;
    PRAGMA application_id = 0;";

impl Index {
    /// Brings the index up to date, and opens all sessions to read-only SQL.
    pub fn sql(&self) -> Result<Sql, Error> {
        let native = self.database.as_deref().filter(|path| is_current(path));
        let in_place = |kind: &str| native.is_some() && kind == NATIVE_KIND;
        let mut copied = self.stores();
        copied.retain(|store| !in_place(store.kind()));
        let removals: Vec<_> =
            copied.iter().flat_map(|store| store.removals().unwrap_or_default()).collect();
        let copy = self.folder.join(FILE);
        // Someone who uses only the SQLite store needs no index, and so no folder to write to.
        let nothing_to_copy = || {
            let is_empty = |store: &&dyn Store| store.list().is_ok_and(|list| list.is_empty());
            !copy.exists() && removals.is_empty() && copied.iter().all(is_empty)
        };
        let open = |db: rusqlite::Result<Connection>| {
            db.and_then(|db| Sql::new(db, self.cancel.clone())).map_err(|error| self.failed(error))
        };
        if let Some(native) = native.filter(|_| nothing_to_copy()) {
            return open(read_only(native));
        }

        let _lock = self.lock()?;
        let mut sessions = self.sessions();
        sessions.retain(|info| !in_place(&info.store));
        let schema: String = MIGRATIONS.iter().map(|file| file.sql).chain([UNGUARD]).collect();
        self.with_file(FILE, &schema, |db| {
            self.refresh::<Tables>(db, &sessions)?;
            Ok(copy_removals(db, &removals)?)
        })?;
        open(unite(&copy, native))
    }
}

fn read_only(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    Ok(db)
}

/// A reader migrates nothing, so a database of an earlier version is copied like any other store.
fn is_current(path: &Path) -> bool {
    let check = |db: Connection| {
        let application: i32 = db.query_row("PRAGMA application_id", [], |row| row.get(0))?;
        Ok(application == APPLICATION_ID && user_version(&db)?.try_into() == Ok(MIGRATIONS.len()))
    };
    // ATTACH takes a name as text.
    path.to_str().is_some() && read_only(path).and_then(check).unwrap_or(false)
}

fn unite(copy: &Path, native: Option<&Path>) -> rusqlite::Result<Connection> {
    let db = read_only(copy)?;
    let Some(native) = native else { return Ok(db) };
    // An attached database is as read-only as the main one.
    db.execute("ATTACH ?1 AS store", [native.to_string_lossy()])?;
    let overlap = "SELECT EXISTS (SELECT 1 FROM main.sessions JOIN store.sessions USING (id))";
    let overlap: bool = db.query_row(overlap, [], |row| row.get(0))?;
    for &name in AUDIT_NAMES {
        // An interrupted move leaves a session in both, and it must not count twice.
        let filter = match name {
            "sessions" if overlap => "WHERE id NOT IN (SELECT id FROM main.sessions)",
            _ if overlap && name != "removals" => {
                "WHERE session NOT IN (SELECT id FROM main.sessions)"
            }
            _ => "",
        };
        db.execute_batch(&format!(
            "CREATE TEMP VIEW {name} AS
             SELECT * FROM main.{name} UNION ALL SELECT * FROM store.{name} {filter}"
        ))?;
    }
    Ok(db)
}

fn copy_removals(db: &Connection, removals: &[tole_core::Removal]) -> rusqlite::Result<()> {
    // Removals are only ever added.
    let known: i64 = db.query_row("SELECT count(*) FROM removals", [], |row| row.get(0))?;
    if known.try_into() == Ok(removals.len()) {
        return Ok(());
    }
    db.execute_batch("BEGIN IMMEDIATE; DELETE FROM removals")?;
    let mut insert =
        db.prepare("INSERT INTO removals (session, at, hash, moved_to) VALUES (?1, ?2, ?3, ?4)")?;
    for removal in removals {
        let hash = removal.hash.map(|hash| hash.to_string());
        insert.execute((removal.id.to_string(), &removal.at, hash, &removal.moved_to))?;
    }
    db.execute_batch("COMMIT")
}

struct Tables;

impl Mirror for Tables {
    fn clear(db: &Connection, session: &Target) -> rusqlite::Result<()> {
        db.execute("DELETE FROM sessions WHERE id = ?1", [&session.id])?;
        db.execute("DELETE FROM entries WHERE session = ?1", [&session.id]).map(drop)
    }

    fn add(db: &Connection, session: &Target, entry: &Entry) -> rusqlite::Result<()> {
        let insert = "INSERT INTO entries (session, seq, id, parent, at, kind, payload, hash)
                      VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)";
        let row = (
            &session.id,
            entry.seq.cast_signed(),
            entry.id.to_string(),
            entry.parent.map(|parent| parent.to_string()),
            &entry.at,
            &entry.kind,
            entry.payload.as_str(),
            entry.hash.to_string(),
        );
        db.prepare_cached(insert)?.execute(row).map(drop)
    }

    fn close(db: &Connection, info: &SessionInfo, head: Option<&Head>) -> rusqlite::Result<()> {
        let facts = head.and_then(|head| Facts::of(head).ok()).unwrap_or_default();
        // Names are unique within a store only, and two sessions may have swapped theirs.
        let insert = "INSERT OR REPLACE INTO sessions (id, name, title, workspace, state,
                          created_at, updated_at, seq, hash, inherited_before, damage)
                      VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";
        db.prepare_cached("UPDATE sessions SET name = NULL WHERE name = ?1")?
            .execute([&info.name])?;
        let row = (
            info.id.to_string(),
            &info.name,
            &info.title,
            &info.workspace,
            info.state.as_str(),
            &info.created_at,
            &info.updated_at,
            info.seq.cast_signed(),
            info.hash.to_string(),
            facts.inherited_before.cast_signed(),
            &info.damage,
        );
        db.prepare_cached(insert)?.execute(row).map(drop)
    }
}
