//! Connections for readers and writers.
//!
//! A process that does one thing at a time opens one connection, and hands it from its reads to
//! its writer. The pool, with its threads, starts only when two threads read at once.

use std::{
    io,
    ops::Deref,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use tole_core::StorageError;
use tole_migrations::Migration;

use crate::{connection::Connection, error::Result, files::Locks, migrate::migrate, wal};

const POOLED_READERS_MAX: u32 = 16;

pub(crate) struct Connections {
    pub(crate) path: PathBuf,
    migrations: &'static [Migration],
    first: Mutex<Option<Connection>>,
    /// The connection of a writer that is done. It spares the last checkpoint reading the schema.
    retired: Mutex<Option<Connection>>,
    pool: OnceLock<r2d2::Pool<Readers>>,
    /// Whether the database has been opened through this.
    used: AtomicBool,
}

impl Connections {
    pub(crate) fn new(path: PathBuf, migrations: &'static [Migration]) -> Arc<Self> {
        Arc::new(Self {
            path,
            migrations,
            first: Mutex::default(),
            retired: Mutex::default(),
            pool: OnceLock::new(),
            used: AtomicBool::new(false),
        })
    }

    fn latest(&self) -> u32 {
        self.migrations.len() as u32
    }

    /// Runs `read` on one snapshot. Gives `None`, and creates nothing, if there is no database yet.
    pub(crate) fn read<T>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T>,
    ) -> std::result::Result<Option<T>, StorageError> {
        self.try_read(read).map_err(|error| error.on("read", &self.path))
    }

    /// Keeps a connection open. Once all are closed, SQLite reads the whole WAL at the next open,
    /// and never starts it over, so that writing many sessions in turn would take quadratic time.
    pub(crate) fn stay_open(&self) {
        let _ = self.try_read(|_| Ok(()));
    }

    fn try_read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<Option<T>> {
        if !self.path.try_exists()? {
            return Ok(None);
        }
        let on = |connection: &Connection| {
            let _snapshot = connection.unchecked_transaction()?;
            (connection.version()? > 0).then(|| read(connection)).transpose()
        };
        let Some(mut first) = self.first.try_lock() else {
            let pool = self.pool.get_or_init(|| self.start_pool());
            let mut slot = pool.get().map_err(io::Error::other)?;
            return on(self.fill(&mut slot)?);
        };
        on(self.fill(&mut first)?)
    }

    fn fill<'a>(&self, slot: &'a mut Option<Connection>) -> Result<&'a Connection> {
        let kept = slot.take().filter(Connection::is_in_place);
        Ok(slot.insert(kept.map_or_else(|| self.open(), Ok)?))
    }

    pub(crate) fn open(&self) -> Result<Connection> {
        wal::set_aside_if_stale(&self.path)?;
        let open = || Connection::open(&self.path, self.latest());
        let connection = match open() {
            // Even a reader needs room for the index of the WAL.
            Err(error) if error.is_disk_full() && Locks::of(&self.path).release_space() => open(),
            opened => opened,
        }?;
        self.used.store(true, Ordering::Relaxed);
        Ok(connection)
    }

    /// Makes the file the whole database, unless another process is at work and will do so later.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        if !wal::has_commits(&self.path) || !self.path.try_exists()? {
            return Ok(());
        }
        let idle = || self.first.try_lock().and_then(|mut first| first.take());
        let mut slot = self.retired.lock().take().or_else(idle);
        let connection = self.fill(&mut slot)?;
        connection.version()?;
        wal::checkpoint(connection, &self.path)
    }

    fn start_pool(&self) -> r2d2::Pool<Readers> {
        r2d2::Pool::builder()
            .max_size(POOLED_READERS_MAX)
            .min_idle(Some(0))
            .test_on_check_out(false)
            .build_unchecked(Readers)
    }

    /// A connection for the caller alone, to a database that exists and is up to date.
    pub(crate) fn writer(&self) -> Result<Connection> {
        if self.path.try_exists()? {
            let mut slot = self.first.try_lock().and_then(|mut first| first.take());
            let connection = self.fill(&mut slot)?;
            // A restored backup is not in WAL mode.
            let ready = connection.version()? == self.latest()
                && connection
                    .query_row("PRAGMA journal_mode", [], |row| row.get::<_, String>(0))?
                    == "wal";
            if let Some(connection) = slot.filter(|_| ready) {
                return Ok(connection);
            }
        }
        self.used.store(true, Ordering::Relaxed);
        migrate(&self.path, self.migrations)
    }
}

/// A writer's connection, which goes back to its store when it is dropped.
pub(crate) struct Lent {
    connection: Option<Connection>,
    pub(crate) store: Arc<Connections>,
    /// A large draft stays in a temporary file for as long as its connection is open.
    pub(crate) is_worth_keeping: bool,
}

impl Lent {
    pub(crate) fn new(connection: Connection, store: Arc<Connections>) -> Self {
        Self { connection: Some(connection), store, is_worth_keeping: false }
    }
}

impl Deref for Lent {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("only dropping takes it")
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if self.is_worth_keeping {
            *self.store.retired.lock() = self.connection.take();
        }
    }
}

impl Drop for Connections {
    /// Failing here loses nothing: the commits stay in the WAL for the next process.
    fn drop(&mut self) {
        if *self.used.get_mut() {
            let _ = self.checkpoint();
        }
    }
}

/// Pools slots that their borrower fills. r2d2 would retry a failed open until its timeout, and
/// then keep only the error's text.
struct Readers;

impl r2d2::ManageConnection for Readers {
    type Connection = Option<Connection>;
    type Error = std::convert::Infallible;

    fn connect(&self) -> std::result::Result<Self::Connection, Self::Error> {
        Ok(None)
    }

    fn is_valid(&self, _: &mut Self::Connection) -> std::result::Result<(), Self::Error> {
        Ok(())
    }

    fn has_broken(&self, _: &mut Self::Connection) -> bool {
        false
    }
}
