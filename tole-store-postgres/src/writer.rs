//! A session that is open to write.

use std::cell::RefCell;

use postgres::error::SqlState;
use tole_core::{
    Commit, Digest, Direction, Durability, Entry, Head, Limit, Record, Seq, Storage, StorageError,
};

use crate::{
    commit::{self, Change},
    connection::Connection,
    error::{self, ServerError},
    lease::{FIRST_EPOCH, Lease, Stage, taken_over},
    rows,
};

const HELD_BYTES_MAX: usize = 256 << 10;

pub(crate) struct Writer {
    lease: RefCell<Lease>,
    head: Head,
}

impl Writer {
    pub(crate) fn new(lease: Lease, head: Head) -> Self {
        Self { lease: lease.into(), head }
    }

    /// Runs `work`, which may be repeated, where the server sees all of the session.
    fn on_server<T>(
        &self,
        verb: &str,
        mut work: impl FnMut(&mut Connection) -> error::Result<T>,
    ) -> Result<T, StorageError> {
        let mut lease = self.lease.borrow_mut();
        let outcome = lease.persist(&self.head, None, |lease| {
            lease.spill()?;
            work(lease.connection()?)
        });
        outcome.map_err(|error| error.on(verb, &lease.server.address.place))
    }

    fn add_to_draft(&mut self, added: &[Entry]) -> Result<(), StorageError> {
        let lease = self.lease.get_mut();
        if let Stage::Held { entries, bytes } = &mut lease.stage {
            *bytes +=
                added.iter().map(|e| size_of::<Entry>() + e.payload.as_str().len()).sum::<usize>();
            if *bytes <= HELD_BYTES_MAX {
                entries.extend_from_slice(added);
                return Ok(());
            }
        }
        let id = lease.id;
        self.on_server("write", |connection| commit::insert_entries(connection, id, added))
    }

    fn commit(&mut self, to: &Head, added: &[Entry], durability: Durability) -> error::Result<()> {
        let lease = self.lease.get_mut();
        let head = &self.head;
        let id = lease.id;
        let version = lease.server.migrations.len() as i32;
        let epoch = if let Stage::Published { epoch } = lease.stage { Some(epoch) } else { None };
        let change = Change { id, from: epoch.map(|epoch| (epoch, head)), to, version, durability };
        lease.persist(head, Some((to, ())), |lease| send(lease, &change, added))?;
        lease.stage = Stage::Published { epoch: epoch.unwrap_or(FIRST_EPOCH) };
        Ok(())
    }
}

fn send(lease: &mut Lease, change: &Change, added: &[Entry]) -> error::Result<()> {
    let server = lease.server.clone();
    let is_spilled = matches!(lease.stage, Stage::Spilled);
    let held =
        if let Stage::Held { entries, .. } = &lease.stage { entries.clone() } else { vec![] };
    let connection = lease.connection()?;
    if is_spilled {
        connection.run("SAVEPOINT draft")?;
    }
    match change.send(connection, held.iter().chain(added)) {
        Ok(true) if is_spilled => connection.run("COMMIT"),
        Ok(true) => Ok(()),
        Ok(false) => server.version(connection).and(Err(taken_over())),
        Err(ServerError::Postgres(error)) if takes_a_name(&error) => {
            if is_spilled {
                connection.run("ROLLBACK TO draft")?;
            }
            Err(StorageError::NameTaken(change.to.name().unwrap_or_default()).into())
        }
        Err(error) => Err(error),
    }
}

fn page<'a>(entries: impl Iterator<Item = &'a Entry>, limit: Limit) -> Vec<Entry> {
    let mut bytes = 0;
    let has_room = |entry: &&Entry| {
        let before = bytes;
        bytes += entry.payload.as_str().len();
        before < limit.bytes.max(1)
    };
    entries.take(limit.count.max(1)).take_while(has_room).cloned().collect()
}

fn takes_a_name(error: &postgres::Error) -> bool {
    error.as_db_error().is_some_and(|error| {
        *error.code() == SqlState::UNIQUE_VIOLATION
            && error.constraint() == Some("sessions_name_key")
    })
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
    ) -> Result<Vec<Entry>, StorageError> {
        if let Stage::Held { entries, .. } = &self.lease.borrow().stage {
            return Ok(match direction {
                Direction::Forward => page(entries.iter().filter(|e| e.seq >= from), limit),
                Direction::Backward => page(entries.iter().rev().filter(|e| e.seq <= from), limit),
            });
        }
        let session = (self.lease.borrow().id, &self.head);
        self.on_server("read", |connection| {
            rows::entries(connection, session, from, direction, limit)
        })
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        let id = self.lease.borrow().id;
        self.on_server("read", |connection| rows::blob(connection, id, digest))
    }
}

impl Storage for Writer {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<(), StorageError> {
        let lease = self.lease.get_mut();
        lease.connection().map_err(|_| StorageError::Stopped)?;
        self.head.admit(commit)?;
        let mut head = self.head.clone();
        head.apply(commit);
        if durability == Durability::Written && !matches!(lease.stage, Stage::Published { .. }) {
            self.add_to_draft(&commit.entries)?;
        } else {
            let outcome = self.commit(&head, &commit.entries, durability);
            outcome
                .map_err(|error| error.on("write", &self.lease.get_mut().server.address.place))?;
        }
        self.head = head;
        Ok(())
    }

    /// Flushed at once: after a restart of the server, the head would not show that it was lost.
    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, StorageError> {
        let id = self.lease.get_mut().id;
        let digest = Digest::of(bytes);
        self.on_server("write", |connection| commit::insert_blob(connection, id, &digest, bytes))?;
        Ok(digest)
    }
}
