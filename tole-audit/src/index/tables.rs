//! The audit tables of all stores behind one connection.
//!
//! The SQLite store's file is read in place. Every other store is copied into a file with the same
//! schema, and each audit name then unites the two, so that both halves use their own indexes.

use std::{collections::HashSet, path::Path};

use rusqlite::Connection;
use tole_core::{Entry, Facts, Head, Removal, SessionInfo, Store};
use tole_migrations::sqlite::{APPLICATION_ID, AUDIT_NAMES, MIGRATIONS};

use super::{
    database::{SQL_FILE, read_only, user_version},
    handle::Index,
    refresh::{KEPT_MOVING, LISTINGS_MAX, Mirror, Target},
    sql::{Missing, Sql, literal},
};
use crate::{error::Error, partial::Partial};

const NATIVE_KIND: &str = "sqlite";

/// The store's triggers guard the record. A copy must be free to drop a session, and a check
/// before each insert would slow it.
const UNGUARD: &str = "
    DROP TRIGGER entries_no_replace; DROP TRIGGER entries_no_delete;
    DROP TRIGGER sessions_no_delete; DROP TRIGGER removals_no_delete;
    DROP TRIGGER sessions_no_replace;
    PRAGMA application_id = 0;";

pub(super) fn schema() -> String {
    MIGRATIONS.iter().map(|file| file.sql).chain([UNGUARD]).collect()
}

impl Index {
    /// Brings the index up to date, and opens all sessions as they stand now to read-only SQL.
    pub fn sql(&self) -> Result<Sql, Error> {
        // The store looks at its file first, since it knows how to mend what a crash left.
        let is_usable = self.store(NATIVE_KIND).is_none_or(|store| store.named("").is_ok());
        let native = self.database.as_deref().filter(|path| is_usable && is_current(path));
        let in_place = |kind: &str| native.is_some() && kind == NATIVE_KIND;
        let stores = self.stores.iter().map(|store| &**store);
        let copied: Vec<_> = stores.filter(|store| !in_place(store.kind())).collect();
        let copy = self.folder.join(SQL_FILE);

        // Someone who uses only the SQLite store needs no index, and so no folder to write to. The
        // snapshot comes first: a session that it lacks is then in another store, or left a removal.
        if let Some(Ok(db)) = native.filter(|_| !copy.exists()).map(snapshot) {
            let is_unused = |store: &&dyn Store| {
                store.list().is_ok_and(|sessions| sessions.is_empty())
                    && store.removals().is_ok_and(|removals| removals.is_empty())
            };
            if copied.iter().all(is_unused) {
                let sessions = damaged_sessions(&db).map_err(|error| self.failed(error))?;
                return self.open(db, Missing { sessions, removals: Vec::new() });
            }
        }

        let _lock = self.lock()?;
        let mut listings = 0;
        loop {
            listings += 1;
            let listing = self.list();
            let mut missing = listing.missing();
            let (native_sessions, sessions): (Vec<_>, Vec<_>) =
                listing.sessions.into_iter().partition(|info| in_place(&info.store));
            let removals = removals(&copied);
            let refreshed = self.with_file(SQL_FILE, &schema(), |db| {
                let refreshed = self.refresh::<Tables>(db, &sessions, &listing.unlisted)?;
                copy_removals(db, &removals.found)?;
                Ok(refreshed)
            })?;
            if refreshed.needs_purge {
                self.purge_tables(None)?;
            }
            if !copy.exists() && listings < LISTINGS_MAX {
                continue;
            }
            let db = unite(&copy, native, &listing.unlisted).map_err(|error| self.failed(error))?;
            let is_whole = holds_all(&db, &native_sessions).map_err(|error| self.failed(error))?;
            if refreshed.outrun || !is_whole {
                if listings < LISTINGS_MAX {
                    continue;
                }
                missing.push(KEPT_MOVING.into());
            }
            missing.extend(refreshed.missing);
            let damaged = |info: &SessionInfo| Some(left_out(info.id, info.damage.as_ref()?));
            missing.extend(native_sessions.iter().filter_map(damaged));
            return self.open(db, Missing { sessions: missing, removals: removals.missing });
        }
    }

    fn open(&self, db: Connection, missing: Missing) -> Result<Sql, Error> {
        Sql::new(db, self.clone(), missing).map_err(|error| self.failed(error))
    }
}

fn left_out(session: impl std::fmt::Display, damage: &str) -> String {
    format!("session {session} cannot be read: {damage}")
}

fn damaged_sessions(db: &Connection) -> rusqlite::Result<Vec<String>> {
    let mut query = db.prepare("SELECT id, damage FROM sessions WHERE damage IS NOT NULL")?;
    let describe =
        |row: &rusqlite::Row<'_>| Ok(left_out(row.get::<_, String>(0)?, &row.get::<_, String>(1)?));
    query.query_map([], describe)?.collect()
}

fn removals(stores: &[&dyn Store]) -> Partial<Vec<Removal>> {
    let mut all = Partial::<Vec<_>>::default();
    for store in stores {
        match store.removals() {
            Ok(removals) => all.found.extend(removals),
            Err(error) => all.missing.push(format!("some removals are left out: {error}")),
        }
    }
    all
}

/// Whether none of the sessions that were listed in the database has been moved out of it since.
fn holds_all(db: &Connection, sessions: &[SessionInfo]) -> rusqlite::Result<bool> {
    if sessions.is_empty() {
        return Ok(true);
    }
    let mut query = db.prepare("SELECT id FROM store.sessions")?;
    let ids: HashSet<String> = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    Ok(sessions.iter().all(|info| ids.contains(&info.id.to_string())))
}

/// Opens the database, and keeps its present state for all later queries.
fn snapshot(path: &Path) -> rusqlite::Result<Connection> {
    let db = read_only(path)?;
    db.execute_batch("BEGIN")?;
    user_version(&db)?;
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

/// The copy keeps the sessions of the `unlisted` stores, but nobody knows whether they still exist.
fn unite(copy: &Path, native: Option<&Path>, unlisted: &[String]) -> rusqlite::Result<Connection> {
    if native.is_none() && unlisted.is_empty() {
        return snapshot(copy);
    }
    let db = read_only(copy)?;
    if let Some(native) = native {
        // An attached database is as read-only as the main one.
        db.execute("ATTACH ?1 AS store", [native.to_string_lossy()])?;
    }
    // The first query fixes the state of both files for all later ones.
    db.execute_batch("BEGIN")?;
    let overlap = "SELECT EXISTS (SELECT 1 FROM main.sessions JOIN store.sessions USING (id))";
    let overlap = native.is_some() && db.query_row(overlap, [], |row| row.get(0))?;
    let kinds: Vec<_> = unlisted.iter().map(|kind| literal(kind)).collect();
    let hidden = format!("SELECT hex(id) FROM main.cursors WHERE store IN ({})", kinds.join(", "));
    user_version(&db)?;
    for &name in AUDIT_NAMES {
        let session = if name == "sessions" { "id" } else { "session" };
        let mut rows = format!("SELECT * FROM main.{name}");
        if !unlisted.is_empty() && name != "removals" {
            rows +=
                &format!(" WHERE upper(replace(ifnull({session}, ''), '-', '')) NOT IN ({hidden})");
        }
        if native.is_some() {
            rows += &format!(" UNION ALL SELECT * FROM store.{name}");
        }
        // A session that is being moved is in both, and must not count twice.
        rows += &match name {
            _ if !overlap || name == "removals" => String::new(),
            "occurrences" => {
                " WHERE (schedule, due) NOT IN (SELECT schedule, due FROM main.occurrences)".into()
            }
            _ => format!(" WHERE {session} NOT IN (SELECT id FROM main.sessions)"),
        };
        db.execute_batch(&format!("CREATE TEMP VIEW {name} AS {rows}"))?;
    }
    Ok(db)
}

fn copy_removals(db: &Connection, removals: &[Removal]) -> rusqlite::Result<()> {
    type Columns = (String, String, Option<String>, Option<String>);
    let columns = |removal: &Removal| -> Columns {
        let hash = removal.hash.map(|hash| hash.to_string());
        (removal.id.to_string(), removal.at.clone(), hash, removal.moved_to.clone())
    };
    let rows: Vec<_> = removals.iter().map(columns).collect();
    let mut query =
        db.prepare("SELECT session, at, hash, moved_to FROM removals ORDER BY rowid")?;
    let known: Vec<Columns> =
        query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    if known == rows {
        return Ok(());
    }
    db.execute_batch("BEGIN IMMEDIATE; DELETE FROM removals")?;
    let mut insert =
        db.prepare("INSERT INTO removals (session, at, hash, moved_to) VALUES (?1, ?2, ?3, ?4)")?;
    rows.into_iter().try_for_each(|row| insert.execute(row).map(drop))?;
    db.execute_batch("COMMIT")
}

pub(super) struct Tables;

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
