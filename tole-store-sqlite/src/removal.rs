//! Removing a session so that none of its text remains.

use std::{io, time::Duration};

use rusqlite::{OptionalExtension, params};
use tole_core::{Durability, Removal, SessionId, StorageError};

use crate::{
    connection::Connection,
    error::Result,
    files::Locks,
    rows::{self, damaged, not_found},
};

/// Far longer than any read of tole's own.
const READERS_WAIT: Duration = Duration::from_secs(5);

/// On a full disk, a session's rows go this many at a time, or fewer.
const BATCH_ROWS: u32 = 64;
const TABLES: [&str; 2] = ["entries", "blobs"];

/// Removes the session in one transaction. If the disk has no room for that, it removes only the
/// head, and leaves the rest to [`delete_leftovers`].
pub(crate) fn delete(db: &Connection, removal: &Removal, locks: &Locks) -> Result<()> {
    match delete_from(db, removal, &TABLES) {
        Err(error) if error.is_disk_full() && removal.moved_to.is_none() => {
            locks.release_space();
            empty_wal(db)?;
            delete_from(db, removal, &[])
        }
        deleted => deleted,
    }
}

fn delete_from(db: &Connection, removal: &Removal, tables: &[&str]) -> Result<()> {
    let session = removal.id.to_string();
    let hash = removal.hash.map(|hash| hash.to_string());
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
    for table in tables.iter().chain(&["registers"]) {
        db.execute(&format!("DELETE FROM {table} WHERE session = ?1"), [&session])?;
    }
    Ok(transaction.commit()?)
}

/// Deletes the rows of a session whose head is gone, in transactions that fit the space there is.
pub(crate) fn delete_leftovers(db: &Connection, id: SessionId) -> Result<()> {
    if rows::exists(db, id)? {
        return Ok(());
    }
    for table in TABLES {
        let delete = |count: u32| -> Result<usize> {
            let transaction = db.write(Durability::Flushed)?;
            let sql = format!(
                "DELETE FROM {table}
                 WHERE rowid IN (SELECT rowid FROM {table} WHERE session = ?1 LIMIT ?2)"
            );
            let deleted = db.execute(&sql, params![id.to_string(), count])?;
            transaction.commit()?;
            Ok(deleted)
        };
        let mut count = BATCH_ROWS;
        loop {
            match delete(count) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) if error.is_disk_full() && count > 1 => count /= 2,
                Err(error) if error.is_disk_full() => {
                    // There is no room to zero this row. The rebuild that follows drops its pages.
                    empty_wal(db)?;
                    db.execute_batch("PRAGMA secure_delete = FAST")?;
                    let deleted = delete(1);
                    db.execute_batch("PRAGMA secure_delete = ON")?;
                    deleted?;
                }
                Err(error) => return Err(error),
            }
            empty_wal(db)?;
        }
    }
    Ok(())
}

pub(crate) fn is_recorded(db: &Connection, id: SessionId) -> Result<bool> {
    Ok(db.prepare("SELECT 1 FROM removals WHERE session = ?1")?.exists([id.to_string()])?)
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
    let cause = "another program is reading it; close that, and try again";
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
