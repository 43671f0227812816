//! A session that is open to write.

use std::sync::Arc;

use rusqlite::params;
use tole_core::{
    Commit, Digest, Direction, Durability, Entry, Facts, Head, Limit, Record, Seq, SessionId,
    SessionInfo, Storage, StorageError,
};
use tole_os::Lock;

use crate::{
    connection::Connection,
    draft,
    error::{DatabaseError, Result},
    pool::{Connections, Lent},
    removal,
    rows::{self, KIND, Tables},
};

const SMALL_DRAFT_ENTRIES: Seq = 10;

pub(crate) struct Writer {
    db: Lent,
    id: SessionId,
    head: Head,
    tables: Tables,
    stopped: bool,
    _lock: Lock,
}

impl Writer {
    pub(crate) fn create(
        db: Connection,
        store: Arc<Connections>,
        id: SessionId,
        lock: Lock,
    ) -> Result<Self> {
        if rows::exists(&db, id)? {
            return Err(StorageError::Exists(id).into());
        }
        draft::begin(&db)?;
        let head = Head::default();
        let db = Lent::new(db, store);
        Ok(Self { db, id, head, tables: Tables::Draft, stopped: false, _lock: lock })
    }

    pub(crate) fn open(
        db: Connection,
        store: Arc<Connections>,
        id: SessionId,
        lock: Lock,
    ) -> Result<Self> {
        let head = rows::head(&db, id)?;
        let mut db = Lent::new(db, store);
        db.is_worth_keeping = true;
        Ok(Self { db, id, head, tables: Tables::Published, stopped: false, _lock: lock })
    }

    /// A refusal changes nothing. After any other failure, what is stored is uncertain.
    fn guarded<T>(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<T>,
    ) -> std::result::Result<T, StorageError> {
        if self.stopped {
            return Err(StorageError::Stopped);
        }
        write(self).map_err(|error| {
            self.stopped = !matches!(error, DatabaseError::Storage(_));
            self.db.is_worth_keeping = false;
            error.on("write", &self.db.store.path)
        })
    }

    fn commit(&mut self, commit: &Commit, durability: Durability) -> Result<()> {
        self.head.admit(commit)?;
        let mut head = self.head.clone();
        head.apply(commit);
        if self.tables == Tables::Draft && durability == Durability::Written {
            let transaction = self.db.unchecked_transaction()?;
            rows::insert_entries(&self.db, Tables::Draft, self.id, &commit.entries)?;
            transaction.commit()?;
        } else {
            let transaction = self.db.write(durability)?;
            self.store_head(&head)?;
            if self.tables == Tables::Draft {
                draft::publish(&self.db)?;
            }
            rows::insert_entries(&self.db, Tables::Published, self.id, &commit.entries)?;
            self.store_registers(&head)?;
            transaction.commit()?;
            self.db.is_worth_keeping |= self.head.seq < SMALL_DRAFT_ENTRIES;
            if !self.db.is_worth_keeping {
                self.db.store.stay_open();
            }
            self.tables = Tables::Published;
        }
        self.head = head;
        Ok(())
    }

    fn store_head(&self, head: &Head) -> Result<()> {
        let is_new = self.tables == Tables::Draft;
        let session = self.id.to_string();
        let info = SessionInfo::new(self.id, KIND, head);
        let inherited_before = Facts::of(head).map_or(0, |facts| facts.inherited_before);
        let mut store = self.db.prepare_cached(if is_new {
            "INSERT INTO sessions (id, title, workspace, state, created_at, updated_at, seq, hash,
                 inherited_before, damage)
             SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10 WHERE ?11 IS NULL"
        } else {
            "UPDATE sessions SET title = ?2, workspace = ?3, state = ?4, created_at = ?5,
                 updated_at = ?6, seq = ?7, hash = ?8, inherited_before = ?9, damage = ?10
             WHERE id = ?1 AND seq = ?11"
        })?;
        let stored = store.execute(params![
            session,
            info.title,
            info.workspace,
            info.state.as_str(),
            info.created_at,
            info.updated_at,
            rows::to_sql(head.seq),
            head.hash.to_string(),
            rows::to_sql(inherited_before),
            info.damage,
            (!is_new).then_some(rows::to_sql(self.head.seq)),
        ])?;
        if stored == 0 {
            // Somebody got round the lock, say by deleting its file.
            let found = rows::head(&self.db, self.id)?.seq;
            return Err(StorageError::Stale { expected: self.head.seq, found }.into());
        }
        // Setting the name at every commit would write a page of its index each time.
        let name = head.name();
        if name != self.head.name().filter(|_| !is_new) {
            if let Some(name) = &name
                && rows::named(&self.db, name)?.is_some_and(|holder| holder != self.id)
            {
                return Err(StorageError::NameTaken(name.clone()).into());
            }
            self.db
                .execute("UPDATE sessions SET name = ?2 WHERE id = ?1", params![session, name])?;
        }
        Ok(())
    }

    fn store_registers(&self, head: &Head) -> Result<()> {
        let session = self.id.to_string();
        let none = Default::default();
        let stored = if self.tables == Tables::Draft { &none } else { &self.head.registers };
        for key in stored.keys().filter(|key| !head.registers.contains_key(*key)) {
            let sql = "DELETE FROM registers WHERE session = ?1 AND key = ?2";
            self.db.prepare_cached(sql)?.execute([&session, key])?;
        }
        for (key, value) in head.registers.iter().filter(|(k, v)| stored.get(*k) != Some(v)) {
            let sql = "INSERT OR REPLACE INTO registers VALUES (?1, ?2, ?3)";
            self.db.prepare_cached(sql)?.execute([&session, key, value.as_str()])?;
        }
        Ok(())
    }
}

impl Record for Writer {
    fn head(&self) -> &Head {
        &self.head
    }

    fn entries(
        &self,
        from: Seq,
        direction: Direction,
        limit: Limit,
    ) -> std::result::Result<Vec<Entry>, StorageError> {
        rows::entries(&self.db, self.tables, (self.id, &self.head), from, direction, limit)
            .map_err(|error| error.on("read", &self.db.store.path))
    }

    fn blob(&self, digest: &Digest) -> std::result::Result<Vec<u8>, StorageError> {
        rows::blob(&self.db, self.tables, self.id, digest)
            .map_err(|error| error.on("read", &self.db.store.path))
    }
}

impl Storage for Writer {
    fn append(
        &mut self,
        commit: &Commit,
        durability: Durability,
    ) -> std::result::Result<(), StorageError> {
        self.guarded(|writer| writer.commit(commit, durability))
    }

    /// The WAL is recovered in order, so a commit never outlives a blob written before it.
    fn put_blob(&mut self, bytes: &[u8]) -> std::result::Result<Digest, StorageError> {
        self.guarded(|Self { db, tables, id, .. }| {
            let transaction = match tables {
                Tables::Draft => db.unchecked_transaction()?,
                Tables::Published => db.write(Durability::Written)?,
            };
            let digest = rows::insert_blob(db, *tables, *id, bytes)?;
            transaction.commit()?;
            Ok(digest)
        })
    }

    /// Registers are overwritten in place, so the only space to free is the whole database's.
    fn compact(&mut self) -> std::result::Result<(), StorageError> {
        self.guarded(|_| Ok(()))?;
        removal::rebuild(&self.db).map_err(|error| error.on("compact", &self.db.store.path))
    }
}
