//! One file of the index. Whatever is wrong with it, the cure is to build it anew.
//!
//! Beside each file is a stamp with the size and time that tole left it with. A file that differs
//! from its stamp was changed by something else, and is not believed.

use std::{
    fs,
    io::{self, Write},
    path::Path,
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags};
use tole_core::Digest;

pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const SQL_FILE: &str = "sql.db";
pub(super) const SEARCH_FILE: &str = "search.db";

/// How far each session has been read, every entry checked against its hash. A `hash` of NULL
/// means that it must be read anew. The comment takes part in the file's version.
const CURSORS: &str = "-- checked entries
CREATE TABLE cursors (
    key INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, seq INTEGER NOT NULL, hash BLOB,
    store TEXT NOT NULL
) STRICT;";

/// Why work on a file stopped.
#[derive(Debug, thiserror::Error)]
pub(super) enum FileError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("another release of tole is writing to it")]
    Outdated,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cancelled")]
    Cancelled,
}

impl FileError {
    fn needs_rebuild(&self) -> bool {
        match self {
            Self::Sqlite(error) => is_damage(error),
            other => matches!(other, Self::Outdated),
        }
    }
}

pub(super) fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

/// Runs `work` on the file, a second time on a new one if need be. The caller holds the lock.
pub(super) fn update<T>(
    path: &Path,
    schema: &str,
    mut work: impl FnMut(&Connection) -> Result<T, FileError>,
) -> Result<T, FileError> {
    if was_changed(path) {
        delete(path)?;
    }
    // Without a stamp, an interrupted build keeps what it had committed.
    tole_os::remove_file(&path.with_extension("stamp"))?;
    let mut attempt = || work(&open(path, schema)?);
    let outcome = match attempt() {
        Err(error) if error.needs_rebuild() => {
            delete(path)?;
            attempt()
        }
        outcome => outcome,
    };
    write_stamp(path, &stamp(path));
    outcome
}

/// Lets `remove` delete rows, and then writes the file anew: deleted text would linger in the unused
/// parts of its pages. The caller holds the lock, and deletes the file if this fails.
pub(super) fn purge(
    path: &Path,
    schema: &str,
    remove: impl FnOnce(&Connection) -> rusqlite::Result<()>,
) -> Result<(), FileError> {
    let copy = path.with_extension("copy");
    let is_sound = path.exists() && !was_changed(path) && !copy.exists();
    let Some(copy_name) = copy.to_str().filter(|_| is_sound) else { return Ok(delete(path)?) };
    let db = open(path, schema)?;
    db.execute_batch("BEGIN IMMEDIATE")?;
    remove(&db)?;
    db.execute_batch("COMMIT")?;
    tole_os::private_file().create_new(true).open(&copy)?;
    db.execute("VACUUM INTO ?1", [copy_name])?;
    drop(db);
    Connection::open(&copy)?.execute_batch("PRAGMA journal_mode = WAL")?;
    let old = ["db", "db-wal", "db-shm", "stamp"];
    old.iter().try_for_each(|end| tole_os::remove_file(&path.with_extension(end)))?;
    fs::rename(&copy, path)?;
    write_stamp(path, &stamp(path));
    Ok(())
}

/// Whether something other than tole has changed the file.
pub(super) fn was_changed(path: &Path) -> bool {
    let stored = fs::read(path.with_extension("stamp")).unwrap_or_default();
    !stored.is_empty() && stored != stamp(path).as_bytes()
}

/// Has the file built anew at its next use.
pub(super) fn mark_damaged(path: &Path) {
    write_stamp(path, "damaged");
}

fn stamp(path: &Path) -> String {
    let describe = |extension| {
        let file = fs::metadata(path.with_extension(extension)).ok().filter(|f| f.len() > 0)?;
        Some((file.len(), file.modified().ok()?))
    };
    format!("{:?}\n", ["db", "db-wal"].map(describe))
}

/// On a full disk there is no stamp, and only a full check finds a change.
fn write_stamp(path: &Path, stamp: &str) {
    let path = path.with_extension("stamp");
    let file = tole_os::private_file().create(true).truncate(true).open(path);
    let _ = file.and_then(|mut file| file.write_all(stamp.as_bytes()));
}

fn open(path: &Path, schema: &str) -> Result<Connection, FileError> {
    // SQLite gives its side files this file's mode. An existing file is not opened here, because
    // closing it would drop the locks that SQLite holds on it elsewhere in this process.
    match tole_os::private_file().create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 0")?;
    match user_version(&db)? {
        found if found == version(schema) => {}
        0 => create_tables(&db, schema)?,
        _ => return Err(FileError::Outdated),
    }
    Ok(db)
}

pub(super) fn create_tables(db: &Connection, schema: &str) -> rusqlite::Result<()> {
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {CURSORS} {schema}
         PRAGMA user_version = {}; COMMIT",
        version(schema)
    ))
}

pub(super) fn version(schema: &str) -> i32 {
    let [a, b, c, ..] = *Digest::of([CURSORS, schema].concat()).as_bytes();
    i32::from_be_bytes([1, a, b, c])
}

pub(super) fn read_only(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    Ok(db)
}

pub(super) fn user_version(db: &Connection) -> rusqlite::Result<i32> {
    db.query_row("PRAGMA user_version", [], |row| row.get(0))
}

/// The database goes first: SQLite discards a WAL that it finds beside an empty file.
pub(super) fn delete(path: &Path) -> io::Result<()> {
    let extensions = [
        "db",
        "db-wal",
        "db-shm",
        "db-journal",
        "stamp",
        "copy",
        "copy-journal",
        "copy-wal",
        "copy-shm",
    ];
    extensions.iter().try_for_each(|end| tole_os::remove_file(&path.with_extension(end)))
}
