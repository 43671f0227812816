//! One store as a part of its home. These are the only stores that callers get, so no way of
//! creating, naming or opening a session can skip the rules of the home.

use std::{
    io,
    ops::ControlFlow,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use tole_core::{
    Commit, Digest, Direction, Durability, Entry, Facts, Finding, Head, Limit, Record, Removal,
    Repair, Seq, SessionId, SessionInfo, Storage, StorageError, Store,
};

use super::{
    home::{Home, HomeLock, holds},
    recent,
};

type Result<T> = std::result::Result<T, StorageError>;

/// Creates and lists in one store, and finds a session in whichever local store holds it by now.
pub(super) struct View {
    pub(super) home: Arc<Home>,
    pub(super) store: Arc<dyn Store>,
}

impl View {
    fn others(&self) -> impl Iterator<Item = &dyn Store> {
        self.home.local().into_iter().filter(|other| other.kind() != self.kind())
    }

    fn wherever<T>(
        &self,
        mut read: impl FnMut(&dyn Store) -> Result<T>,
        id: SessionId,
    ) -> Result<T> {
        match read(&*self.store) {
            Err(absent @ StorageError::NotFound(_)) => {
                self.others().find(|other| holds(*other, id)).map_or(Err(absent), read)
            }
            found => found,
        }
    }

    fn lock(&self, id: SessionId) -> Result<HomeLock> {
        let lock = self.home.lock_session(id)?;
        self.home.finish_intents(id).map_err(|error| match error {
            tole_audit::Error::Core(tole_core::Error::Storage(error)) => error,
            error => StorageError::Io {
                action: format!("finish the removal or move of session {id}"),
                cause: io::Error::other(error),
            },
        })?;
        Ok(lock)
    }

    fn writer(&self, storage: Box<dyn Storage>, id: SessionId, lock: HomeLock) -> Writer {
        Writer { storage, home: self.home.clone(), id, is_draft: false, _lock: lock }
    }
}

/// Such a time cannot be recorded.
fn check_clock() -> Result<()> {
    if SystemTime::now() >= UNIX_EPOCH {
        return Ok(());
    }
    let cause = io::Error::other("the system's clock shows a year before 1970");
    Err(StorageError::Io { action: "write a session".into(), cause })
}

impl Store for View {
    fn kind(&self) -> &str {
        self.store.kind()
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>> {
        check_clock()?;
        // The first session makes the home, which its store flushes along with its own folders.
        let first = (!self.home.folder.exists()).then(|| self.store.create(id)).transpose()?;
        let lock = match self.lock(id) {
            Err(StorageError::InUse(_)) if self.read(id).is_ok() => Err(StorageError::Exists(id)),
            lock => lock,
        }?;
        if self.others().any(|other| holds(other, id)) {
            return Err(StorageError::Exists(id));
        }
        let storage = first.map_or_else(|| self.store.create(id), Ok)?;
        Ok(Box::new(Writer { is_draft: true, ..self.writer(storage, id, lock) }))
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>> {
        check_clock()?;
        let lock = self.lock(id)?;
        let storage = self.home.holder(&*self.store, id).open(id)?;
        Ok(Box::new(self.writer(storage, id, lock)))
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>> {
        self.wherever(|store| store.read(id), id)
    }

    fn list(&self) -> Result<Vec<SessionInfo>> {
        self.store.list()
    }

    fn named(&self, name: &str) -> Result<Option<SessionId>> {
        // A store that cannot be read is reported when the name is claimed.
        let elsewhere = || self.others().find_map(|other| other.named(name).ok()?);
        Ok(self.store.named(name)?.or_else(elsewhere))
    }

    fn scan(&self, id: SessionId, visit: &mut dyn FnMut(Finding) -> ControlFlow<()>) -> Result<()> {
        let mut has_begun = false;
        let scanned = self.store.scan(id, &mut |finding| {
            has_begun = true;
            visit(finding)
        });
        match (scanned, has_begun) {
            (Err(absent @ StorageError::NotFound(_)), false) => {
                let holder = self.others().find(|other| holds(*other, id));
                holder.map_or(Err(absent), |store| store.scan(id, visit))
            }
            (scanned, _) => scanned,
        }
    }

    fn blob(&self, id: SessionId, digest: &Digest) -> Result<Vec<u8>> {
        self.wherever(|store| store.blob(id, digest), id)
    }

    fn remove(&self, removal: &Removal) -> Result<()> {
        let _lock = self.lock(removal.id)?;
        self.store.remove(removal)
    }

    fn removals(&self) -> Result<Vec<Removal>> {
        self.store.removals()
    }
}

struct Writer {
    storage: Box<dyn Storage>,
    home: Arc<Home>,
    id: SessionId,
    is_draft: bool,
    _lock: HomeLock,
}

impl Writer {
    /// The name that the session takes with this commit.
    fn new_name(&self, commit: &Commit, durability: Durability) -> Option<String> {
        if self.is_draft && durability == Durability::Written {
            return None;
        }
        let mut head = self.storage.head().clone();
        let old = head.name().filter(|_| !self.is_draft);
        head.apply(commit);
        head.name().filter(|name| Some(name) != old.as_ref())
    }

    /// Nobody else can take the name until the result is dropped.
    fn claim(&self, name: &str) -> Result<Option<HomeLock>> {
        let lock = self.home.lock_name(name)?;
        for store in self.home.reachable() {
            match store.named(name) {
                Ok(Some(holder)) if holder != self.id => {
                    return Err(StorageError::NameTaken(name.into()));
                }
                // Another program's file holds no session.
                Ok(_) | Err(StorageError::Foreign { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(lock)
    }
}

impl Storage for Writer {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<()> {
        let name = self.new_name(commit, durability);
        let claim = name.map(|name| self.claim(&name)).transpose()?;
        // A name that a power cut gave back might be another session's by then.
        let durability = if claim.is_some() { Durability::Flushed } else { durability };
        self.storage.append(commit, durability)?;
        if durability == Durability::Flushed {
            self.is_draft = false;
            let workspace = Facts::of(self.storage.head()).ok().and_then(|facts| facts.workspace);
            if let Some((workspace, entry)) = workspace.zip(commit.entries.last()) {
                recent::note(&self.home.folder, &workspace, self.id, &entry.at);
            }
        }
        Ok(())
    }

    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest> {
        self.storage.put_blob(bytes)
    }

    fn compact(&mut self) -> Result<()> {
        self.storage.compact()
    }

    fn repairs(&self) -> &[Repair] {
        self.storage.repairs()
    }
}

impl Record for Writer {
    fn head(&self) -> &Head {
        self.storage.head()
    }

    fn entries(&self, from: Seq, direction: Direction, limit: Limit) -> Result<Vec<Entry>> {
        self.storage.entries(from, direction, limit)
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>> {
        self.storage.blob(digest)
    }
}
