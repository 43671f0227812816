//! The WAL between processes: emptying it when the last one is done, and refusing one that belongs
//! to another database.

use std::{fs, io, path::Path, time::Duration};

use rusqlite::{ErrorCode, OpenFlags, config::DbConfig};
use tole_migrations::sqlite::APPLICATION_ID;

use crate::{
    connection::Connection,
    error::Result,
    files::{self, Locks, beside},
};

/// Whoever is in the way for longer is still at work, and empties the WAL when it is done.
const OTHERS_WAIT: Duration = Duration::from_millis(50);

/// Every session ends with the entry that its head names, and every entry has its session.
const IS_CONSISTENT: &str = "
    SELECT (SELECT * FROM pragma_integrity_check LIMIT 1) = 'ok'
        AND NOT EXISTS (SELECT 1 FROM sessions s WHERE hash IS NOT coalesce(
            (SELECT hash FROM entries WHERE session = s.id ORDER BY seq DESC LIMIT 1), hash))
        AND NOT EXISTS (SELECT 1 FROM entries WHERE session NOT IN (SELECT id FROM sessions)
            AND session NOT IN (SELECT session FROM removals))";

pub(crate) fn has_commits(database: &Path) -> bool {
    fs::metadata(beside(database, "-wal")).is_ok_and(|wal| wal.len() > 0)
}

/// Moves the WAL into the database. The empty file stays, since a read-only folder needs it.
pub(crate) fn checkpoint(db: &Connection, database: &Path) -> Result<()> {
    // Two that try at once can each fail because of the other.
    let _turn = Locks::of(database).checkpoint();
    if has_commits(database) {
        db.empty_wal(OTHERS_WAIT)?;
    }
    Ok(())
}

/// Sets aside a WAL that a crash left, if a backup has since been copied over its database.
///
/// Nothing in a WAL says which database it continues, and SQLite would mix the two. So if the
/// database was written after the WAL and nobody has it open, this looks at the mixture first.
pub(crate) fn set_aside_if_stale(database: &Path) -> Result<()> {
    if !has_commits(database) || !is_newer_than_wal(database) {
        return Ok(());
    }
    let database = std::path::absolute(database)?;
    let Ok(_turn) = Locks::of(&database).migration() else { return Ok(()) };
    let is_stale = has_commits(&database)
        && is_consistent_with_wal(&database).map_or_else(is_damage, |sound| !sound)
        && is_consistent_alone(&database).unwrap_or(false);
    if is_stale {
        fs::rename(beside(&database, "-wal"), files::stale_wal(&database))?;
        files::flush_folder_of(&database)?;
    }
    Ok(())
}

/// A copy that keeps its source's time of writing still gets a new time of change.
#[cfg(unix)]
fn is_newer_than_wal(database: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let compare = || -> io::Result<bool> {
        let file = fs::metadata(database)?;
        let wal = fs::metadata(beside(database, "-wal"))?;
        Ok((file.ctime(), file.ctime_nsec()) >= (wal.mtime(), wal.mtime_nsec()))
    };
    compare().unwrap_or(false)
}

#[cfg(not(unix))]
fn is_newer_than_wal(database: &Path) -> bool {
    fs::metadata(database).map_err(|error: io::Error| error.kind()).is_ok()
}

fn is_damage(error: rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

/// Changes no byte. Fails as busy if anyone has the database open, whose WAL it then is.
fn is_consistent_with_wal(database: &Path) -> rusqlite::Result<bool> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = rusqlite::Connection::open_with_flags(database, flags)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.busy_timeout(Duration::ZERO)?;
    db.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    is_consistent(&db)
}

fn is_consistent_alone(database: &Path) -> rusqlite::Result<bool> {
    let bytes = database.as_os_str().as_encoded_bytes().iter();
    let path: String = bytes.map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let db = rusqlite::Connection::open_with_flags(format!("file:{path}?immutable=1"), flags)?;
    is_consistent(&db)
}

fn is_consistent(db: &rusqlite::Connection) -> rusqlite::Result<bool> {
    let application: i32 = db.query_row("PRAGMA application_id", [], |row| row.get(0))?;
    Ok(application == APPLICATION_ID && db.query_row(IS_CONSISTENT, [], |row| row.get(0))?)
}
