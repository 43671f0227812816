//! The index's folder, its lock, and the stores behind it.

use std::{fmt::Display, path::PathBuf, sync::Arc};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tole_core::{Cancel, Store};
use tole_os::Lock;

use super::database::{self, FileError};
use crate::{
    error::Error,
    listing::{Listing, list},
};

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
/// assert_eq!(index.search("CAFE", 10)?.whole()?[0].snippet, "Try the café.");
/// # Ok::<(), tole_audit::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Index {
    pub(super) folder: PathBuf,
    pub(super) stores: Vec<Arc<dyn Store>>,
    pub(super) database: Option<PathBuf>,
    pub(super) cancel: Cancel,
    pub(super) on_event: Arc<dyn Fn(IndexEvent) + Send + Sync>,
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
    /// It has read this many of them. The last such event has both figures the same.
    Progress {
        /// How many it has read.
        done: u64,
        /// How many it set out to read.
        of: u64,
    },
    /// Something is amiss that takes nothing away from the answer.
    Warning {
        /// What and why.
        text: String,
    },
}

impl Index {
    /// An index of `stores`, kept in `index/` under `home`. Nothing is opened until it is used.
    pub fn new(home: impl Into<PathBuf>, stores: Vec<Arc<dyn Store>>) -> Self {
        let folder = home.into().join("index");
        let on_event = Arc::new(|_| {});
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

    /// Held from listing the stores until the index matches that list.
    pub(super) fn lock(&self) -> Result<Lock, Error> {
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

    /// Runs `work` on the file `name`. The caller holds the lock.
    pub(super) fn with_file<T>(
        &self,
        name: &str,
        schema: &str,
        work: impl FnMut(&Connection) -> Result<T, FileError>,
    ) -> Result<T, Error> {
        database::update(&self.folder.join(name), schema, work).map_err(|error| match error {
            FileError::Cancelled => Error::Cancelled,
            error => self.failed(error),
        })
    }

    pub(super) fn list(&self) -> Listing {
        let stores: Vec<_> = self.stores.iter().map(|store| &**store).collect();
        let listing = list(&stores);
        for copy in listing.stale.iter().filter(|copy| !copy.diverged) {
            (self.on_event)(IndexEvent::Warning { text: copy.to_string() });
        }
        listing
    }

    pub(super) fn store(&self, kind: &str) -> Option<&dyn Store> {
        self.stores.iter().map(|store| &**store).find(|store| store.kind() == kind)
    }

    pub(super) fn failed(&self, cause: impl Display) -> Error {
        Error::Index { folder: self.folder.display().to_string(), cause: cause.to_string() }
    }
}
