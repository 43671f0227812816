//! The derived index: SQLite files that a reader brings up to date, and that can be deleted at any
//! time. `sql.db` copies the entries of stores that SQLite cannot read in place, and `search.db`
//! holds the words of all sessions. Neither is built before it is asked for.

mod csv;
mod file;
mod refresh;
mod search;
mod sql;
mod tables;
mod tool;
mod usage;
mod words;

use std::{fmt::Display, path::PathBuf, sync::Arc};

pub use csv::csv_line;
pub use search::Hit;
use serde::{Deserialize, Serialize};
pub use sql::{Query, Sql};
use tole_core::{Cancel, SessionInfo, Store};
use tole_os::Lock;
pub use tool::SearchHistory;
pub use usage::{Price, UsageBy, UsageRow};

use crate::{Error, Listing, list};

/// SQL and full-text search over the sessions of several stores, which stay the truth.
///
/// ```
/// use std::sync::Arc;
/// use tole_core::{MemoryStore, Reply, ScriptedProvider, Session};
///
/// let store = MemoryStore::new();
/// let model = ScriptedProvider::new([Reply::text("Try the café.")]);
/// Session::builder().provider(model).create(&store)?.send("Where?")?;
///
/// let folder = tempfile::tempdir()?;
/// let index = tole_audit::Index::new(folder.path(), vec![Arc::new(store)]);
/// assert_eq!(index.search("CAFE", 10)?[0].snippet, "Try the café.");
/// # Ok::<(), tole_audit::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Index {
    folder: PathBuf,
    stores: Vec<Arc<dyn Store>>,
    database: Option<PathBuf>,
    cancel: Cancel,
    on_event: Arc<dyn Fn(IndexEvent) + Send + Sync>,
}

/// What an [`Index`] has to say while it catches up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum IndexEvent {
    /// It is about to read this many entries, roughly.
    Reading {
        /// How many.
        entries: u64,
    },
    /// A store or a part of a session could not be read, so answers may be incomplete.
    Warning {
        /// What and why.
        text: String,
    },
}

impl Index {
    /// An index of `stores`, kept in `index/` under `home`. Nothing is opened until it is used.
    pub fn new(home: impl Into<PathBuf>, stores: Vec<Arc<dyn Store>>) -> Self {
        let (folder, on_event) = (home.into().join("index"), Arc::new(|_| {}));
        Self { folder, stores, database: None, cancel: Cancel::new(), on_event }
    }

    /// The file of the store whose kind is `sqlite`. Queries then read it in place.
    pub fn database(self, path: impl Into<PathBuf>) -> Self {
        Self { database: Some(path.into()), ..self }
    }

    /// Stops indexing and queries when it fires. What was indexed so far is mostly kept.
    pub fn cancel_handle(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Is told of long work and of warnings, on any thread.
    pub fn on_event(self, on_event: impl Fn(IndexEvent) + Send + Sync + 'static) -> Self {
        Self { on_event: Arc::new(on_event), ..self }
    }

    /// Deletes the index, and then runs `remove` while no reader can build it again.
    ///
    /// Deleted rows would linger in free pages and in full-text segments, so all of it goes.
    pub fn erase<T>(&self, remove: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let _lock = self.lock()?;
        for name in [tables::FILE, search::FILE] {
            file::delete(&self.folder.join(name)).map_err(|error| self.failed(error))?;
        }
        tole_os::flush_dir(&self.folder).map_err(|error| self.failed(error))?;
        remove()
    }

    /// Held from listing the stores until the index matches that list.
    fn lock(&self) -> Result<Lock, Error> {
        tole_os::create_private_dir(&self.folder).map_err(|error| self.failed(error))?;
        while !self.cancel.is_cancelled() {
            match Lock::try_acquire(&self.folder.join("lock")) {
                Ok(Some(lock)) => return Ok(lock),
                Ok(None) => {}
                Err(error) => return Err(self.failed(error)),
            }
        }
        Err(Error::Cancelled)
    }

    fn sessions(&self) -> Vec<SessionInfo> {
        let Listing { sessions, failures } = list(&self.stores());
        for failure in failures {
            self.warn(format!("some sessions are left out: {failure}"));
        }
        sessions
    }

    fn stores(&self) -> Vec<&dyn Store> {
        self.stores.iter().map(|store| &**store).collect()
    }

    fn store(&self, kind: &str) -> Option<&dyn Store> {
        self.stores.iter().map(|store| &**store).find(|store| store.kind() == kind)
    }

    fn warn(&self, text: String) {
        (self.on_event)(IndexEvent::Warning { text });
    }

    fn failed(&self, cause: impl Display) -> Error {
        Error::Index { folder: self.folder.display().to_string(), cause: cause.to_string() }
    }
}
