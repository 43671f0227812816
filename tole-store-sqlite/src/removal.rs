//! Removing a session so that none of its text remains.

use std::{io, time::Duration};

use rusqlite::{OptionalExtension, params};
use tole_core::{Durability, Removal, StorageError};

use crate::{
    connection::Connection,
    error::Result,
    rows::{damaged, not_found},
};

/// Far longer than any read of tole's own.
const READERS_WAIT: Duration = Duration::from_secs(5);

pub(crate) fn delete(db: &Connection, removal: &Removal) -> Result<()> {
    let (session, hash) = (removal.id.to_string(), removal.hash.map(|hash| hash.to_string()));
    let transaction = db.write(Durability::Flushed)?;
    let query = "SELECT hash = coalesce(?2, hash) FROM sessions WHERE id = ?1";
    match db.query_row(query, params![session, hash], |row| row.get(0)).optional()? {
        None => return Err(not_found(removal.id).into()),
        Some(false) => return Err(StorageError::Changed(removal.id).into()),
        Some(true) => {}
    }
    // The triggers allow no other order.
    let record = params![session, removal.at, hash, removal.moved_to];
    db.execute("INSERT INTO removals VALUES (?1, ?2, ?3, ?4)", record)?;
    db.execute("DELETE FROM sessions WHERE id = ?1", [&session])?;
    for table in ["entries", "registers", "blobs"] {
        db.execute(&format!("DELETE FROM {table} WHERE session = ?1"), [&session])?;
    }
    Ok(transaction.commit()?)
}

/// Writes the database anew and empties the WAL. `secure_delete` zeroes a deleted row, but not the
/// copies of it that were left behind when SQLite moved it from page to page.
pub(crate) fn rebuild(db: &Connection) -> Result<()> {
    db.execute_batch("VACUUM")?;
    empty_wal(db)
}

pub(crate) fn empty_wal(db: &Connection) -> Result<()> {
    // Only one connection can checkpoint at a time, and SQLite does not wait for that turn.
    let tries = 50;
    for _ in 0..tries {
        if db.empty_wal(READERS_WAIT / tries / 2)? {
            return Ok(());
        }
        std::thread::sleep(READERS_WAIT / tries / 2);
    }
    let cause = "another program is reading it; close that, then run `tole compact` on any session \
                 of this database, or `VACUUM` in sqlite3";
    Err(io::Error::new(io::ErrorKind::ResourceBusy, cause).into())
}

pub(crate) fn list(db: &Connection) -> Result<Vec<Removal>> {
    let mut query =
        db.prepare("SELECT session, at, hash, moved_to FROM removals ORDER BY rowid")?;
    let rows = query.query_map([], |row| row.try_into())?;
    rows.map(|row| {
        let (id, at, hash, moved_to): (String, _, Option<String>, _) = row?;
        let damage = |error| damaged(format!("the removal of {id}"), error);
        let hash = hash.map(|hash| hash.parse()).transpose().map_err(damage)?;
        Ok(Removal { id: id.parse().map_err(damage)?, at, hash, moved_to })
    })
    .collect()
}
