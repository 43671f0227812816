//! What the stores of one home share: its folder and its locks.
//!
//! Locks are taken in this order: a session's lock in the home, its locks in the stores, the lock of
//! its name, the lock of the index. The first two are never waited for, so no two processes can
//! wait for each other.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tole_core::{Digest, SessionId, StorageError, Store};
use tole_os::Lock;

use super::kind::StoreKind;

/// How long a server that did not answer is left alone, so that one operation waits for it once.
const OUTAGE_MEMORY: Duration = Duration::from_secs(5);

/// What [`Sessions`](crate::Sessions) has to say along the way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionsEvent {
    /// The index is about to read this many entries, roughly.
    Indexing {
        /// How many.
        entries: u64,
    },
    /// The index has read this many of them.
    Indexed {
        /// How many it has read.
        done: u64,
        /// How many it set out to read.
        of: u64,
    },
    /// Something is amiss, or was mended, and the work goes on.
    Warning {
        /// What and why.
        text: String,
    },
}

pub(super) type EventSink = Arc<dyn Fn(SessionsEvent) + Send + Sync>;

pub(super) struct Home {
    pub(super) folder: PathBuf,
    /// The stores themselves, which know nothing of each other.
    pub(super) stores: Vec<Arc<dyn Store>>,
    /// Also one of `stores`.
    #[cfg(feature = "jsonl")]
    pub(super) logs: Option<tole_store_jsonl::JsonlStore>,
    /// Also one of `stores`.
    #[cfg(feature = "sqlite")]
    pub(super) database: Option<tole_store_sqlite::SqliteStore>,
    pub(super) on_event: EventSink,
    /// Whether what a crash left unfinished has been looked for.
    pub(super) recovered: AtomicBool,
    pub(super) last_outage: Mutex<Option<Instant>>,
}

/// A lock of the home. Its file goes with it.
pub(super) struct HomeLock {
    lock: Option<Lock>,
    path: PathBuf,
}

impl Drop for HomeLock {
    fn drop(&mut self) {
        if let Some(lock) = self.lock.take() {
            let _ = lock.remove_file(&self.path);
        }
    }
}

impl Home {
    pub(super) fn all(&self) -> Vec<&dyn Store> {
        self.stores.iter().map(|store| &**store).collect()
    }

    pub(super) fn local(&self) -> Vec<&dyn Store> {
        self.all().into_iter().filter(|store| !is_remote(*store)).collect()
    }

    /// All of them but a server that does not answer, which is reported.
    pub(super) fn reachable(&self) -> Vec<&dyn Store> {
        let answers = |store: &&dyn Store| {
            let is_down = self.last_outage.lock().is_some_and(|at| at.elapsed() < OUTAGE_MEMORY);
            !is_remote(*store) || !is_down && store.named("").map_err(|e| self.outage(&e)).is_ok()
        };
        self.all().into_iter().filter(answers).collect()
    }

    pub(super) fn outage(&self, cause: &StorageError) {
        *self.last_outage.lock() = Some(Instant::now());
        self.warn(format!("the server's sessions are left out: {cause}"));
    }

    pub(super) fn store(&self, kind: &str) -> Option<&dyn Store> {
        self.all().into_iter().find(|store| store.kind() == kind)
    }

    /// The store whose copy of a session counts, given that it was seen in `seen_in`. The server is
    /// asked only if it was seen there.
    pub(super) fn holder<'a>(&'a self, seen_in: &'a dyn Store, id: SessionId) -> &'a dyn Store {
        let is_seen_in = |store: &dyn Store| store.kind() == seen_in.kind();
        let mut stores = self.all();
        stores.retain(|store| !is_remote(*store) || is_seen_in(*store));
        if stores.iter().all(|store| is_seen_in(*store) || !holds(*store, id)) {
            return seen_in;
        }
        tole_audit::current_copy(&stores, id).unwrap_or(seen_in)
    }

    /// Keeps every other writer, move and erasure away from a session, in whichever store it is.
    pub(super) fn lock_session(&self, id: SessionId) -> Result<HomeLock, StorageError> {
        self.lock(&id.to_string(), Lock::try_acquire)?.ok_or(StorageError::InUse(id))
    }

    pub(super) fn lock_session_if_free(&self, id: SessionId) -> Option<HomeLock> {
        self.lock(&id.to_string(), Lock::acquire_if_free).ok()?
    }

    /// Held from the check that no session has `name` until the one that takes it shows it.
    pub(super) fn lock_name(&self, name: &str) -> Result<Option<HomeLock>, StorageError> {
        self.lock(&format!("name-{:.32}", Digest::of(name)), |path| Lock::acquire(path).map(Some))
    }

    fn lock(
        &self,
        name: &str,
        acquire: fn(&Path) -> io::Result<Option<Lock>>,
    ) -> Result<Option<HomeLock>, StorageError> {
        let folder = self.folder.join("locks");
        let path = folder.join(name);
        let take = || {
            // The home must outlast a power cut. The locks need not.
            tole_os::create_private_dir(&self.folder)?;
            match tole_os::private_dir().create(&folder) {
                // Nobody holds a lock then, only an erasure can go on, and the stores' locks guard it.
                Err(error) if tole_os::is_disk_full(&error) => Ok(Some(None)),
                created => created.and_then(|()| Ok(acquire(&path)?.map(Some))),
            }
        };
        let lock = take().map_err(|cause| io_error("lock", &path, cause))?;
        Ok(lock.map(|lock| HomeLock { lock, path }))
    }

    /// The file of the lines that were typed in a session's chat.
    pub(super) fn input_history(&self, id: SessionId) -> PathBuf {
        self.folder.join("history").join(id.to_string())
    }

    pub(super) fn warn(&self, text: String) {
        (self.on_event)(SessionsEvent::Warning { text });
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn index(&self) -> tole_audit::Index {
        use tole_audit::{Index, IndexEvent};

        let on_event = self.on_event.clone();
        let index =
            Index::new(&self.folder, self.stores.clone()).on_event(move |event| match event {
                IndexEvent::Reading { entries } => on_event(SessionsEvent::Indexing { entries }),
                IndexEvent::Progress { done, of } => on_event(SessionsEvent::Indexed { done, of }),
                IndexEvent::Warning { text } => on_event(SessionsEvent::Warning { text }),
                _ => {}
            });
        self.database.iter().fold(index, |index, store| index.database(store.path()))
    }
}

pub(super) fn is_remote(store: &dyn Store) -> bool {
    store.kind() == StoreKind::Postgres.as_str()
}

/// Whether `store` has the session, sound or damaged.
pub(super) fn holds(store: &dyn Store, id: SessionId) -> bool {
    match store.read(id) {
        Ok(_) => true,
        Err(StorageError::Damaged { .. }) => store.named("").is_ok(),
        Err(_) => false,
    }
}

pub(super) fn io_error(verb: &str, path: &Path, cause: io::Error) -> StorageError {
    StorageError::Io { action: format!("{verb} {}", path.display()), cause }
}
