//! A session that is open to write.

use std::cell::RefCell;

use postgres::error::SqlState;
use tole_core::{
    Commit, Digest, Direction, Durability, Entry, Head, Limit, Record, Seq, Storage, StorageError,
};

use crate::{
    commit::{self, Change},
    error::{self, Failure},
    hold::{FIRST_EPOCH, Hold, Stage, taken_over},
    link::Link,
    migrate, rows,
};

const HELD_BYTES_MAX: usize = 256 << 10;

pub(crate) struct Writer {
    hold: RefCell<Hold>,
    head: Head,
}

impl Writer {
    pub(crate) fn new(hold: Hold, head: Head) -> Self {
        Self { hold: hold.into(), head }
    }

    /// Runs `work`, which may be repeated, where the server sees all of the session.
    fn on_server<T>(
        &self,
        verb: &str,
        mut work: impl FnMut(&mut Link) -> error::Result<T>,
    ) -> Result<T, StorageError> {
        let mut hold = self.hold.borrow_mut();
        let outcome = hold.persist(&self.head, None, |hold| {
            hold.spill()?;
            work(hold.link()?)
        });
        outcome.map_err(|failure| failure.on(verb, &hold.server.address.place))
    }

    fn add_to_draft(&mut self, added: &[Entry]) -> Result<(), StorageError> {
        let hold = self.hold.get_mut();
        if let Stage::Held { entries, bytes } = &mut hold.stage {
            *bytes +=
                added.iter().map(|e| size_of::<Entry>() + e.payload.as_str().len()).sum::<usize>();
            if *bytes <= HELD_BYTES_MAX {
                entries.extend_from_slice(added);
                return Ok(());
            }
        }
        let id = hold.id;
        self.on_server("write", |link| commit::insert_entries(link, id, added))
    }

    fn commit(&mut self, to: &Head, added: &[Entry], durability: Durability) -> error::Result<()> {
        let (hold, head) = (self.hold.get_mut(), &self.head);
        let (id, version) = (hold.id, hold.server.migrations.len() as i32);
        let epoch = if let Stage::Published { epoch } = hold.stage { Some(epoch) } else { None };
        let change = Change { id, from: epoch.map(|epoch| (epoch, head)), to, version, durability };
        hold.persist(head, Some((to, ())), |hold| send(hold, &change, added))?;
        hold.stage = Stage::Published { epoch: epoch.unwrap_or(FIRST_EPOCH) };
        Ok(())
    }
}

fn send(hold: &mut Hold, change: &Change, added: &[Entry]) -> error::Result<()> {
    let (server, is_spilled) = (hold.server.clone(), matches!(hold.stage, Stage::Spilled));
    let held = if let Stage::Held { entries, .. } = &hold.stage { entries.clone() } else { vec![] };
    let link = hold.link()?;
    if is_spilled {
        link.run("SAVEPOINT draft")?;
    }
    match change.send(link, held.iter().chain(added)) {
        Ok(true) if is_spilled => link.run("COMMIT"),
        Ok(true) => Ok(()),
        Ok(false) => migrate::version(&server, link).and(Err(taken_over())),
        Err(Failure::Postgres(error)) if takes_a_name(&error) => {
            if is_spilled {
                link.run("ROLLBACK TO draft")?;
            }
            Err(StorageError::NameTaken(change.to.name().unwrap_or_default()).into())
        }
        Err(failure) => Err(failure),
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
        if let Stage::Held { entries, .. } = &self.hold.borrow().stage {
            return Ok(match direction {
                Direction::Forward => page(entries.iter().filter(|e| e.seq >= from), limit),
                Direction::Backward => page(entries.iter().rev().filter(|e| e.seq <= from), limit),
            });
        }
        let session = (self.hold.borrow().id, &self.head);
        self.on_server("read", |link| rows::entries(link, session, from, direction, limit))
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        let id = self.hold.borrow().id;
        self.on_server("read", |link| rows::blob(link, id, digest))
    }
}

impl Storage for Writer {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<(), StorageError> {
        let hold = self.hold.get_mut();
        hold.link().map_err(|_| StorageError::Stopped)?;
        self.head.admit(commit)?;
        let mut head = self.head.clone();
        head.apply(commit);
        if durability == Durability::Written && !matches!(hold.stage, Stage::Published { .. }) {
            self.add_to_draft(&commit.entries)?;
        } else {
            let outcome = self.commit(&head, &commit.entries, durability);
            outcome.map_err(|failure| {
                failure.on("write", &self.hold.get_mut().server.address.place)
            })?;
        }
        self.head = head;
        Ok(())
    }

    /// Flushed at once: after a restart of the server, the head would not show that it was lost.
    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, StorageError> {
        let (id, digest) = (self.hold.get_mut().id, Digest::of(bytes));
        self.on_server("write", |link| commit::insert_blob(link, id, &digest, bytes))?;
        Ok(digest)
    }
}
