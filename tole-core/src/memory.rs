use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    Commit, Digest, Direction, Durability, Entry, Head, Limit, Record, Removal, Seq, SessionId,
    SessionInfo, Status, Storage, StorageError, Store,
};

/// A store that lasts as long as the process. Clones share their sessions.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    sessions: HashMap<SessionId, Kept>,
    removals: Vec<Removal>,
}

#[derive(Default)]
struct Kept {
    head: Head,
    entries: Vec<Entry>,
    blobs: HashMap<Digest, Vec<u8>>,
    published: bool,
    locked: bool,
}

impl Shelf {
    fn kept(&mut self, id: SessionId) -> Result<&mut Kept, StorageError> {
        self.sessions.get_mut(&id).ok_or_else(|| StorageError::NotFound(id.to_string()))
    }

    fn published(&mut self, id: SessionId) -> Result<&mut Kept, StorageError> {
        let kept = self.kept(id)?;
        if kept.published { Ok(kept) } else { Err(StorageError::NotFound(id.to_string())) }
    }

    fn unlocked(&mut self, id: SessionId) -> Result<&mut Kept, StorageError> {
        let kept = self.published(id)?;
        if kept.locked { Err(StorageError::InUse(id)) } else { Ok(kept) }
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
        let mut shelf = self.shelf();
        match shelf.sessions.get(&id) {
            Some(kept) if kept.published => return Err(StorageError::Exists(id)),
            Some(_) => return Err(StorageError::InUse(id)),
            None => shelf.sessions.insert(id, Kept { locked: true, ..Kept::default() }),
        };
        Ok(self.handle(id, &Head::default(), true))
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        let mut shelf = self.shelf();
        let kept = shelf.unlocked(id)?;
        kept.locked = true;
        Ok(self.handle(id, &kept.head, true))
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError> {
        Ok(self.handle(id, &self.shelf().published(id)?.head, false))
    }

    fn list(&self) -> Result<Vec<SessionInfo>, StorageError> {
        let describe = |(id, kept): (&SessionId, &Kept)| {
            let mut info = SessionInfo::new(*id, self.kind(), &kept.head);
            if kept.locked && info.state == Status::Interrupted {
                info.state = Status::Running;
            }
            info
        };
        Ok(self.shelf().sessions.iter().filter(|(_, kept)| kept.published).map(describe).collect())
    }

    fn remove(&self, removal: &Removal) -> Result<(), StorageError> {
        let mut shelf = self.shelf();
        let found = shelf.unlocked(removal.id)?.head.hash;
        if removal.hash.is_some_and(|expected| expected != found) {
            return Err(StorageError::Changed(removal.id));
        }
        shelf.sessions.remove(&removal.id);
        shelf.removals.push(removal.clone());
        Ok(())
    }

    fn removals(&self) -> Result<Vec<Removal>, StorageError> {
        Ok(self.shelf().removals.clone())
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
        let mut shelf = self.store.shelf();
        let all = &shelf.kept(self.id)?.entries;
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
        let blob = self.store.shelf().kept(self.id)?.blobs.get(digest).cloned();
        blob.ok_or(StorageError::MissingBlob(*digest))
    }
}

impl Storage for Handle {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<(), StorageError> {
        self.head.admit(commit)?;
        let mut head = self.head.clone();
        head.apply(commit);
        let mut shelf = self.store.shelf();
        let published = shelf.kept(self.id)?.published || durability == Durability::Flushed;
        if let Some(name) = head.name().filter(|_| published) {
            let mut others = shelf.sessions.iter().filter(|(id, _)| **id != self.id);
            if others.any(|(_, kept)| kept.published && kept.head.name().as_ref() == Some(&name)) {
                return Err(StorageError::NameTaken(name));
            }
        }
        let kept = shelf.kept(self.id)?;
        kept.entries.extend_from_slice(&commit.entries);
        kept.head.clone_from(&head);
        kept.published = published;
        self.head = head;
        Ok(())
    }

    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, StorageError> {
        let digest = Digest::of(bytes);
        self.store.shelf().kept(self.id)?.blobs.insert(digest, bytes.to_vec());
        Ok(digest)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.writes {
            let mut shelf = self.store.shelf();
            match shelf.published(self.id) {
                Ok(kept) => kept.locked = false,
                Err(_) => drop(shelf.sessions.remove(&self.id)),
            }
        }
    }
}
