//! A session before its first flush.
//!
//! It lives in its writer's TEMP tables: in memory, and beyond SQLite's cache in a file without a
//! name. So nobody else can see it, and a crash leaves nothing to sweep up.

use rusqlite::{Connection, params_from_iter, types::ToSqlOutput};

use crate::error::Result;

pub(crate) fn begin(db: &Connection) -> Result<()> {
    Ok(db.execute_batch(
        "CREATE TEMP TABLE draft_entries (
             session, seq INTEGER PRIMARY KEY, id, parent, at, kind, payload, hash);
         CREATE TEMP TABLE draft_blobs (session, digest PRIMARY KEY, bytes);",
    )?)
}

/// Copies the draft into the database, inside the transaction that publishes it. The copy goes row
/// by row, because `INSERT … SELECT` into a table with a trigger first makes a second copy.
pub(crate) fn publish(db: &Connection) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
    let mut query = db.prepare("SELECT * FROM draft_entries ORDER BY seq")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let values = (0..8).map(|column| row.get_ref(column).map(ToSqlOutput::Borrowed));
        insert.execute(params_from_iter(values.collect::<rusqlite::Result<Vec<_>>>()?))?;
    }
    Ok(db.execute_batch("INSERT INTO blobs SELECT * FROM draft_blobs")?)
}
