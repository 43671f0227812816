//! One file of the index. Whatever is wrong with it, the cure is to build it anew.

use std::{fs, io, path::Path, time::Duration};

use rusqlite::{Connection, ErrorCode, OpenFlags};
use tole_core::Digest;

use super::Index;
use crate::Error;

pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// How far each session has been read. A `hash` of NULL means that it must be read anew.
const CURSORS: &str = "CREATE TABLE cursors (
    key INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, seq INTEGER NOT NULL, hash BLOB
) STRICT;";

/// Why work on a file stopped.
pub(super) enum Failure {
    Sqlite(rusqlite::Error),
    /// Another release wrote the file.
    Outdated,
    Io(io::Error),
    Cancelled,
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl Failure {
    fn needs_rebuild(&self) -> bool {
        match self {
            Self::Sqlite(error) => matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
            ),
            other => matches!(other, Self::Outdated),
        }
    }
}

impl Index {
    /// Runs `work` on the file `name`, a second time on a new file if need be. The caller holds
    /// the lock.
    pub(super) fn with_file<T>(
        &self,
        name: &str,
        schema: &str,
        mut work: impl FnMut(&Connection) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let path = self.folder.join(name);
        let mut attempt = || work(&open(&path, schema)?);
        let outcome = match attempt() {
            Err(failure) if failure.needs_rebuild() => {
                delete(&path).map_err(Failure::Io).and_then(|()| attempt())
            }
            outcome => outcome,
        };
        outcome.map_err(|failure| match failure {
            Failure::Sqlite(error) => self.failed(error),
            Failure::Outdated => self.failed("another release of tole is writing to it"),
            Failure::Io(error) => self.failed(error),
            Failure::Cancelled => Error::Cancelled,
        })
    }
}

fn open(path: &Path, schema: &str) -> Result<Connection, Failure> {
    // SQLite gives its side files this file's mode. An existing file is not opened here, because
    // closing it would drop the locks that SQLite holds on it elsewhere in this process.
    match tole_os::private_file().create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(Failure::Io(error))?,
        _ => {}
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 0")?;
    let [a, b, c, ..] = *Digest::of([CURSORS, schema].concat()).as_bytes();
    let version = i32::from_be_bytes([1, a, b, c]);
    match user_version(&db)? {
        found if found == version => {}
        0 => db.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {CURSORS} {schema}
             PRAGMA user_version = {version}; COMMIT"
        ))?,
        _ => return Err(Failure::Outdated),
    }
    Ok(db)
}

pub(super) fn user_version(db: &Connection) -> rusqlite::Result<i32> {
    db.query_row("PRAGMA user_version", [], |row| row.get(0))
}

/// The database goes first: SQLite discards a WAL that it finds beside an empty file.
pub(super) fn delete(path: &Path) -> io::Result<()> {
    for extension in ["db", "db-wal", "db-shm", "db-journal"] {
        match fs::remove_file(path.with_extension(extension)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
