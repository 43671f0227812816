use std::{collections::HashMap, sync::Arc};

use parking_lot::{Mutex, MutexGuard};

use crate::{
    Commit, Digest, Direction, Durability, Entry, Head, Limit, Record, Removal, Seq, SessionId,
    SessionInfo, Status, Storage, StorageError, Store,
};

/// A store that lasts as long as the process. Clones share their sessions.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    sessions: HashMap<SessionId, Stored>,
    removals: Vec<Removal>,
}

#[derive(Default)]
struct Stored {
    head: Head,
    entries: Vec<Entry>,
    blobs: HashMap<Digest, Vec<u8>>,
    published: bool,
    locked: bool,
}

impl Contents {
    fn stored(&mut self, id: SessionId) -> Result<&mut Stored, StorageError> {
        self.sessions.get_mut(&id).ok_or_else(|| StorageError::NotFound(id.to_string()))
    }

    fn published(&mut self, id: SessionId) -> Result<&mut Stored, StorageError> {
        let stored = self.stored(id)?;
        if stored.published { Ok(stored) } else { Err(StorageError::NotFound(id.to_string())) }
    }

    fn unlocked(&mut self, id: SessionId) -> Result<&mut Stored, StorageError> {
        let stored = self.published(id)?;
        if stored.locked { Err(StorageError::InUse(id)) } else { Ok(stored) }
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock()
    }

    fn handle(&self, id: SessionId, head: &Head, writes: bool) -> Box<Handle> {
        Box::new(Handle { store: self.clone(), id, head: head.clone(), writes })
    }
}

impl Store for MemoryStore {
    fn kind(&self) -> &str {
        "memory"
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        let mut contents = self.contents();
        match contents.sessions.get(&id) {
            Some(stored) if stored.published => return Err(StorageError::Exists(id)),
            Some(_) => return Err(StorageError::InUse(id)),
            None => contents.sessions.insert(id, Stored { locked: true, ..Stored::default() }),
        };
        Ok(self.handle(id, &Head::default(), true))
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        let mut contents = self.contents();
        let stored = contents.unlocked(id)?;
        stored.locked = true;
        Ok(self.handle(id, &stored.head, true))
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError> {
        Ok(self.handle(id, &self.contents().published(id)?.head, false))
    }

    fn list(&self) -> Result<Vec<SessionInfo>, StorageError> {
        let describe = |(id, stored): (&SessionId, &Stored)| {
            let mut info = SessionInfo::new(*id, self.kind(), &stored.head);
            if stored.locked && info.state == Status::Interrupted {
                info.state = Status::Running;
            }
            info
        };
        Ok(self
            .contents()
            .sessions
            .iter()
            .filter(|(_, stored)| stored.published)
            .map(describe)
            .collect())
    }

    fn named(&self, name: &str) -> Result<Option<SessionId>, StorageError> {
        let has_name =
            |stored: &Stored| stored.published && stored.head.name().as_deref() == Some(name);
        Ok(self.contents().sessions.iter().find(|(_, stored)| has_name(stored)).map(|(id, _)| *id))
    }

    fn remove(&self, removal: &Removal) -> Result<(), StorageError> {
        let mut contents = self.contents();
        let found = contents.unlocked(removal.id)?.head.hash;
        if removal.hash.is_some_and(|expected| expected != found) {
            return Err(StorageError::Changed(removal.id));
        }
        contents.sessions.remove(&removal.id);
        contents.removals.push(removal.clone());
        Ok(())
    }

    fn removals(&self) -> Result<Vec<Removal>, StorageError> {
        Ok(self.contents().removals.clone())
    }
}

struct Handle {
    store: MemoryStore,
    id: SessionId,
    head: Head,
    writes: bool,
}

impl Record for Handle {
    fn head(&self) -> &Head {
        &self.head
    }

    fn entries(
        &self,
        from: Seq,
        direction: Direction,
        limit: Limit,
    ) -> Result<Vec<Entry>, StorageError> {
        let mut contents = self.store.contents();
        let all = &contents.stored(self.id)?.entries;
        let seen = &all[..all.partition_point(|entry| entry.seq <= self.head.seq)];
        let in_order: &mut dyn Iterator<Item = &Entry> = match direction {
            Direction::Forward => &mut seen[seen.partition_point(|e| e.seq < from)..].iter(),
            Direction::Backward => {
                &mut seen[..seen.partition_point(|e| e.seq <= from)].iter().rev()
            }
        };
        Ok(limit.page(in_order.cloned()))
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        let blob = self.store.contents().stored(self.id)?.blobs.get(digest).cloned();
        blob.ok_or(StorageError::MissingBlob(*digest))
    }
}

impl Storage for Handle {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<(), StorageError> {
        self.head.admit(commit)?;
        let mut contents = self.store.contents();
        let published = contents.stored(self.id)?.published || durability == Durability::Flushed;
        if let Some(name) = self.head.name_after(commit).filter(|_| published) {
            let mut others = contents.sessions.iter().filter(|(id, _)| **id != self.id);
            if others
                .any(|(_, stored)| stored.published && stored.head.name().as_ref() == Some(&name))
            {
                return Err(StorageError::NameTaken(name));
            }
        }
        let stored = contents.stored(self.id)?;
        stored.entries.extend_from_slice(&commit.entries);
        stored.head.apply(commit);
        stored.published = published;
        self.head.apply(commit);
        Ok(())
    }

    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, StorageError> {
        let digest = Digest::of(bytes);
        self.store.contents().stored(self.id)?.blobs.insert(digest, bytes.to_vec());
        Ok(digest)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.writes {
            let mut contents = self.store.contents();
            match contents.published(self.id) {
                Ok(stored) => stored.locked = false,
                Err(_) => drop(contents.sessions.remove(&self.id)),
            }
        }
    }
}
