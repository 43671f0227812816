//! The store, and a session that is open to read.

use std::{
    fmt,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tole_core::{
    Digest, Direction, Entry, Facts, Finding, Head, Limit, Record, Removal, Seq, SessionId,
    SessionInfo, Status, Storage, StorageError, Store,
};
use tole_migrations::sqlite::MIGRATIONS;

use crate::{
    connection::Connection,
    error::{self, DatabaseError},
    files::{self, Locks},
    pool::Connections,
    removal,
    rows::{self, KIND, Page, Tables, damaged, not_found},
    writer::Writer,
};

const SCAN_PAGE: Limit = Limit { count: 1024, bytes: 1 << 20 };

/// Sessions in one SQLite database. Clones share their connections.
#[derive(Clone)]
pub struct SqliteStore(pub(crate) Arc<Connections>);

impl SqliteStore {
    /// The store in the file `db_path`. Nothing is opened until it is used, and the file and its
    /// folder are created with the first session.
    pub fn new(db_path: impl Into<PathBuf>) -> Self {
        Self(Connections::new(db_path.into(), MIGRATIONS))
    }

    /// The database's file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Makes the file the whole database, so that a plain copy of it lacks nothing. If another
    /// process is at work on it, that one does so when it ends.
    ///
    /// Dropping the last clone of a store, and its sessions, does the same.
    pub fn checkpoint(&self) -> Result<(), StorageError> {
        self.0.checkpoint().map_err(|error| error.on("empty the WAL of", self.path()))
    }

    /// Writes a copy of the database as it is at one instant, while others may write to it. If there
    /// is no database, nothing is written.
    pub fn copy_to(&self, path: &Path) -> Result<(), StorageError> {
        let copy = || crate::migrate::back_up(&self.0.open()?, path);
        // The copy needs a connection that is in no transaction.
        match self.0.read(|_| Ok(()))? {
            Some(()) => copy().map_err(|error| error.on("copy", self.path())),
            None => Ok(()),
        }
    }

    /// The copies that were made before migrations, and a WAL that was set aside because a backup
    /// was restored beside it. Removing a session leaves them as they are.
    pub fn backups(&self) -> Vec<PathBuf> {
        files::backups(self.path())
    }

    fn in_session<T>(
        &self,
        id: SessionId,
        read: impl FnOnce(&Connection) -> error::Result<T>,
    ) -> Result<T, StorageError> {
        let found = self.0.read(|db| rows::exists(db, id)?.then(|| read(db)).transpose())?;
        found.flatten().ok_or_else(|| not_found(id))
    }

    fn locked<T>(
        &self,
        id: SessionId,
        write: impl FnOnce(Connection, tole_os::Lock) -> error::Result<T>,
    ) -> Result<T, StorageError> {
        let run = || write(self.0.writer()?, Locks::of(self.path()).session(id)?);
        run().map_err(|error: DatabaseError| error.on("write", self.path()))
    }

    /// The rows from `from` on. Where SQLite cannot read one, the index still gives its seq.
    fn scan_page(&self, id: SessionId, from: i64) -> Result<Page, StorageError> {
        let seqs = from..=i64::MAX;
        let page = self.in_session(id, |db| {
            rows::page(db, Tables::Published, id, seqs, Direction::Forward, SCAN_PAGE)
        });
        let Err(StorageError::Damaged { place, cause }) = page else { return page };
        let next = self.in_session(id, |db| {
            let query = "SELECT min(seq) FROM entries WHERE session = ?1 AND seq >= ?2";
            Ok(db.query_row(query, (id.to_string(), from), |row| row.get(0))?)
        });
        Ok(vec![match next {
            Ok(seq) => (seq, Err(damaged(format!("seq {seq}"), cause))),
            Err(_) => (i64::MAX, Err(damaged(place, cause))),
        }])
    }

    /// The views hide the entries below `sessions.inherited_before`, so it must be the true one.
    fn hides_entries(&self, id: SessionId) -> Result<bool, StorageError> {
        self.in_session(id, |db| {
            let query = "SELECT inherited_before FROM sessions WHERE id = ?1";
            let stored: i64 = db.query_row(query, [id.to_string()], |row| row.get(0))?;
            Ok(stored != rows::to_sql(Facts::of(&rows::head(db, id)?)?.inherited_before))
        })
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.path()).finish()
    }
}

impl Store for SqliteStore {
    fn kind(&self) -> &str {
        KIND
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        match self.locked(id, |db, lock| Writer::create(db, self.0.clone(), id, lock)) {
            Err(StorageError::InUse(_)) if self.in_session(id, |_| Ok(())).is_ok() => {
                Err(StorageError::Exists(id))
            }
            writer => {
                let writer = writer?;
                Locks::of(self.path()).reserve_space();
                Ok(Box::new(writer))
            }
        }
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        self.in_session(id, |_| Ok(()))?;
        Ok(Box::new(self.locked(id, |db, lock| Writer::open(db, self.0.clone(), id, lock))?))
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError> {
        let head = self.in_session(id, |db| rows::head(db, id))?;
        Ok(Box::new(Reader { store: self.clone(), id, head }))
    }

    fn list(&self) -> Result<Vec<SessionInfo>, StorageError> {
        let Some(mut list) = self.0.read(|db| rows::list(db))? else { return Ok(Vec::new()) };
        let locks = Locks::of(self.path());
        for info in &mut list {
            if info.state == Status::Interrupted && locks.is_held(info.id) {
                info.state = Status::Running;
            }
        }
        Ok(list)
    }

    fn named(&self, name: &str) -> Result<Option<SessionId>, StorageError> {
        Ok(self.0.read(|db| rows::named(db, name))?.flatten())
    }

    fn scan(
        &self,
        id: SessionId,
        visit: &mut dyn FnMut(Finding) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        let mut next = Some(i64::MIN);
        while let Some(from) = next.take() {
            for (seq, row) in self.scan_page(id, from)? {
                next = seq.max(from).checked_add(1);
                let finding = match row {
                    Ok(entry) => Finding::Entry(entry),
                    Err(StorageError::Damaged { place, cause }) => Finding::Damage { place, cause },
                    Err(error) => return Err(error),
                };
                if visit(finding).is_break() {
                    return Ok(());
                }
            }
        }
        // A head that cannot be read is for `read` to report.
        if self.hides_entries(id).unwrap_or(false) {
            let place = "sessions.inherited_before".into();
            let _ = visit(Finding::Damage { place, cause: "it differs from its register".into() });
        }
        Ok(())
    }

    fn blob(&self, id: SessionId, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.in_session(id, |db| rows::blob(db, Tables::Published, id, digest))
    }

    /// Rebuilds the database, which takes time in proportion to its size. For a session that was
    /// moved, it only zeroes the rows and empties the WAL, so that many can be moved in turn.
    fn remove(&self, removal: &Removal) -> Result<(), StorageError> {
        let id = removal.id;
        let is_erasure = removal.moved_to.is_none();
        let present =
            self.0.read(|db| Ok((rows::exists(db, id)?, removal::is_recorded(db, id)?)))?;
        let (exists, was_removed) = present.unwrap_or_default();
        if !(exists || was_removed && is_erasure) {
            return Err(not_found(id));
        }
        let locks = Locks::of(self.path());
        let (db, _lock) = self.locked(id, |db, lock| {
            if exists {
                removal::delete(&db, removal, &locks)?;
            }
            Ok((db, lock))
        })?;
        let finish = || {
            removal::delete_leftovers(&db, id)?;
            if is_erasure { removal::rebuild(&db) } else { removal::empty_wal(&db) }
        };
        finish().map_err(|error| {
            // A rebuild that ran out of room leaves the WAL full.
            let _ = db.empty_wal(Duration::ZERO);
            error.on("erase the last traces of the removed session from", self.path())
        })?;
        if exists { Ok(()) } else { Err(not_found(id)) }
    }

    fn removals(&self) -> Result<Vec<Removal>, StorageError> {
        Ok(self.0.read(removal::list)?.unwrap_or_default())
    }
}

/// Holds no transaction, which would keep the WAL from being emptied. Entries never change, so its
/// head is all the snapshot that it needs.
struct Reader {
    store: SqliteStore,
    id: SessionId,
    head: Head,
}

impl Record for Reader {
    fn head(&self) -> &Head {
        &self.head
    }

    fn entries(
        &self,
        from: Seq,
        direction: Direction,
        limit: Limit,
    ) -> Result<Vec<Entry>, StorageError> {
        self.store.in_session(self.id, |db| {
            rows::entries(db, Tables::Published, (self.id, &self.head), from, direction, limit)
        })
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.store.blob(self.id, digest)
    }
}
