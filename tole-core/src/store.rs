//! What a backend provides. The core validates, numbers and hashes; a backend only keeps bytes.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::{
    Commit, Digest, Direction, Entries, Entry, Record, SessionId, SessionInfo, StorageError,
};

/// A place where sessions are kept.
pub trait Store: Send + Sync {
    /// A word for the backend, such as `jsonl`.
    fn kind(&self) -> &str;

    /// Starts an empty session and locks it.
    ///
    /// It is a draft until its first [`Durability::Flushed`] commit: nobody else can see it, it
    /// holds no name, and if it is dropped or the process dies, it never existed. So a copy or an
    /// import appears whole or not at all.
    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError>;

    /// Opens a session to write, with an exclusive lock that dies with its holder. A second writer
    /// gets [`StorageError::InUse`] within a second. Migrates and repairs as needed.
    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError>;

    /// Opens a session as it stands now; later commits are not seen. Takes no lock, repairs
    /// nothing and migrates nothing.
    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError>;

    /// Every session, in any order. One that is damaged is listed as such and hides no other.
    fn list(&self) -> Result<Vec<SessionInfo>, StorageError>;

    /// The session with this name.
    fn named(&self, name: &str) -> Result<Option<SessionId>, StorageError> {
        Ok(self.list()?.into_iter().find(|s| s.name.as_deref() == Some(name)).map(|s| s.id))
    }

    /// Reads all of a session from its start, in bounded memory, going on past damage.
    fn scan(
        &self,
        id: SessionId,
        visit: &mut dyn FnMut(Finding) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        let record = self.read(id)?;
        for entry in Entries::new(&*record, 0, Direction::Forward) {
            if visit(Finding::Entry(entry?)).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// A blob of a session, even of one that is too damaged to [`read`](Self::read).
    fn blob(&self, id: SessionId, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.read(id)?.blob(digest)
    }

    /// Removes a session, damaged or not, so that none of its text remains, and keeps `removal`.
    /// Refuses one that is in use, and one whose head hash is not the one in `removal`.
    ///
    /// For a session that is gone, it clears away what an interrupted removal left, and then
    /// returns [`StorageError::NotFound`].
    fn remove(&self, removal: &Removal) -> Result<(), StorageError>;

    /// What was removed, oldest first.
    fn removals(&self) -> Result<Vec<Removal>, StorageError>;
}

/// One session, open to write.
pub trait Storage: Record {
    /// Keeps all of `commit` or none of it.
    ///
    /// A commit that does not [extend the head](crate::Head::admit), or that would give the session a
    /// [name](crate::Head::name) that another has, is refused and changes nothing. After a failed
    /// write or flush every later call gives [`StorageError::Stopped`].
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<(), StorageError>;

    /// Keeps `bytes` under their hash, durably no later than any commit that follows.
    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, StorageError>;

    /// Frees the space of superseded register writes. Entries stay.
    fn compact(&mut self) -> Result<(), StorageError> {
        Ok(())
    }

    /// The torn writes that opening set aside, for the session to record.
    fn repairs(&self) -> &[Repair] {
        &[]
    }
}

/// What a commit must survive once `append` returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// The death of the process.
    Written,
    /// A power cut, and so must every commit before it.
    Flushed,
}

/// What a [`Store::scan`] comes across.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// An entry, not yet checked against the chain.
    Entry(Entry),
    /// Bytes that were durable and are now unreadable.
    Damage {
        /// Where, such as a file and a line.
        place: String,
        /// What is wrong.
        cause: String,
    },
    /// A write that a crash cut short. Nothing in it was acknowledged.
    TornTail {
        /// Where it starts.
        place: String,
        /// Its size.
        bytes: u64,
    },
}

/// A torn write that was set aside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    /// How much was cut.
    pub bytes: u64,
    /// Where those bytes are kept.
    pub saved_to: String,
}

/// What remains of a removed session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    /// Its id.
    pub id: SessionId,
    /// When it was removed.
    pub at: String,
    /// Its head hash, unless it was too damaged to have one.
    pub hash: Option<Digest>,
    /// The kind of store that holds it now, if it was moved.
    pub moved_to: Option<String>,
}
