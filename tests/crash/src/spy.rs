//! A store that tells the ledger what the real one has taken.

use std::ops::ControlFlow;

use tole_core::{
    Commit, Digest, Direction, Durability, Entry, Finding, Head, Limit, Record, Removal, Repair,
    Seq, SessionId, SessionInfo, Storage, StorageError, Store,
};

use crate::{Sabotage, ledger::World};

type Result<T> = std::result::Result<T, StorageError>;

pub(crate) struct Spy {
    pub(crate) store: Box<dyn Store>,
    pub(crate) world: World,
    pub(crate) sabotage: Option<Sabotage>,
}

impl Spy {
    fn watch(&self, id: SessionId, storage: Box<dyn Storage>) -> Box<dyn Storage> {
        Box::new(Watched { id, storage, world: self.world.clone(), sabotage: self.sabotage })
    }
}

impl Store for Spy {
    fn kind(&self) -> &str {
        self.store.kind()
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>> {
        self.world.ledger().session(id);
        Ok(self.watch(id, self.store.create(id)?))
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>> {
        Ok(self.watch(id, self.store.open(id)?))
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>> {
        self.store.read(id)
    }

    fn list(&self) -> Result<Vec<SessionInfo>> {
        self.store.list()
    }

    fn named(&self, name: &str) -> Result<Option<SessionId>> {
        self.store.named(name)
    }

    fn scan(&self, id: SessionId, visit: &mut dyn FnMut(Finding) -> ControlFlow<()>) -> Result<()> {
        self.store.scan(id, visit)
    }

    fn blob(&self, id: SessionId, digest: &Digest) -> Result<Vec<u8>> {
        self.store.blob(id, digest)
    }

    fn remove(&self, removal: &Removal) -> Result<()> {
        self.store.remove(removal)?;
        self.world.machine.stored(Durability::Flushed);
        Ok(())
    }

    fn removals(&self) -> Result<Vec<Removal>> {
        self.store.removals()
    }
}

struct Watched {
    id: SessionId,
    storage: Box<dyn Storage>,
    world: World,
    sabotage: Option<Sabotage>,
}

impl Record for Watched {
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

impl Storage for Watched {
    fn append(&mut self, commit: &Commit, mut durability: Durability) -> Result<()> {
        if let Some(Sabotage::Unflushed(kind)) = self.sabotage
            && commit.entries.iter().any(|entry| entry.kind == kind)
        {
            durability = Durability::Written;
        }
        self.storage.append(commit, durability)?;
        self.world.machine.stored(durability);
        self.world.witness(|ledger| ledger.session(self.id).written = Some(self.head().hash));
        Ok(())
    }

    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest> {
        let digest = self.storage.put_blob(bytes)?;
        self.world.machine.stored(Durability::Written);
        Ok(digest)
    }

    fn compact(&mut self) -> Result<()> {
        self.storage.compact()?;
        self.world.machine.stored(Durability::Flushed);
        Ok(())
    }

    fn repairs(&self) -> &[Repair] {
        self.storage.repairs()
    }
}
