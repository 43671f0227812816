//! One connection: its settings and its transactions.

use std::{
    cell::Cell,
    fs, io,
    ops::Deref,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{OpenFlags, Transaction, TransactionBehavior, config::DbConfig};
use tole_core::{Durability, StorageError};
use tole_migrations::sqlite::APPLICATION_ID;

use crate::{
    error::Result,
    files::{Identity, beside},
};

/// Publishing a very large import, or erasing a session from a very large database, holds the
/// write lock for many seconds.
pub(crate) const BUSY_WAIT: Duration = Duration::from_secs(120);

const SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 4194304;
    PRAGMA trusted_schema = OFF;";

pub(crate) struct Connection {
    sqlite: rusqlite::Connection,
    path: PathBuf,
    identity: Identity,
    /// The newest storage version that this release knows.
    supported: u32,
    durability: Cell<Durability>,
}

impl Connection {
    /// Opens a file that exists, and changes nothing in it.
    pub(crate) fn open(path: &Path, supported: u32) -> Result<Self> {
        let identity = Identity::of(path)?;
        if path.is_dir() {
            return Err(io::Error::from(io::ErrorKind::IsADirectory).into());
        }
        // An absolute path is never taken for a `file:` URI or for `:memory:`.
        let path = std::path::absolute(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let sqlite = rusqlite::Connection::open_with_flags(&path, flags)?;
        sqlite.busy_timeout(BUSY_WAIT)?;
        sqlite.set_prepared_statement_cache_capacity(32);
        sqlite.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let durability = Cell::new(Durability::Flushed);
        let connection = Self { sqlite, path, identity, supported, durability };
        // The settings make SQLite parse the schema, which may be beyond it in a newer database.
        if let Err(error) = connection.version() {
            // Reading made the side files of a database that is not tole's to change.
            if fs::metadata(beside(&connection.path, "-wal")).is_ok_and(|wal| wal.len() == 0) {
                connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            }
            return Err(error);
        }
        connection.execute_batch(SETTINGS)?;
        Ok(connection)
    }

    /// The storage version, or 0 if the database is blank. Refuses a newer or a foreign one.
    pub(crate) fn version(&self) -> Result<u32> {
        let _snapshot = self.is_autocommit().then(|| self.unchecked_transaction()).transpose()?;
        let number = |sql| self.prepare_cached(sql)?.query_row([], |row| row.get::<_, i32>(0));
        let place = || self.path.display().to_string();
        match (number("PRAGMA application_id")?, u32::try_from(number("PRAGMA user_version")?)) {
            (APPLICATION_ID, Ok(found)) if found > self.supported => {
                Err(StorageError::TooNew { place: place(), found, supported: self.supported }
                    .into())
            }
            (APPLICATION_ID, Ok(found @ 1..)) => Ok(found),
            (0, Ok(0)) if number("SELECT count(*) FROM sqlite_schema")? == 0 => Ok(0),
            _ => Err(StorageError::Foreign { place: place() }.into()),
        }
    }

    /// Whether the path still names the file that was opened.
    pub(crate) fn is_in_place(&self) -> bool {
        Identity::of(&self.path).is_ok_and(|now| now == self.identity)
    }

    /// Takes the database's write lock at once: a transaction that reads first cannot wait for it.
    pub(crate) fn write(&self, durability: Durability) -> Result<Transaction<'_>> {
        if !self.is_in_place() {
            let cause = "it was moved or removed while in use";
            return Err(io::Error::new(io::ErrorKind::NotFound, cause).into());
        }
        if self.durability.get() != durability {
            self.execute_batch(match durability {
                Durability::Written => "PRAGMA synchronous = NORMAL",
                Durability::Flushed => "PRAGMA synchronous = FULL",
            })?;
            self.durability.set(durability);
        }
        let transaction = Transaction::new_unchecked(self, TransactionBehavior::Immediate)?;
        // A later release may have migrated the database since it was opened.
        self.version()?;
        Ok(transaction)
    }

    /// Moves the WAL into the database and empties it. Returns false if others were in the way
    /// for all of `patience`.
    pub(crate) fn empty_wal(&self, patience: Duration) -> Result<bool> {
        self.busy_timeout(patience)?;
        let busy =
            self.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
        self.busy_timeout(BUSY_WAIT)?;
        Ok(!busy?)
    }
}

impl Deref for Connection {
    type Target = rusqlite::Connection;

    fn deref(&self) -> &Self::Target {
        &self.sqlite
    }
}
