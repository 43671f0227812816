//! What a backend provides. The core validates, numbers and hashes; a backend only keeps bytes.

use std::{io, ops::ControlFlow};

use serde::{Deserialize, Serialize};

use crate::{Commit, Digest, Entries, Entry, Head, Seq, SessionId, SessionInfo};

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

/// One session, open to read.
pub trait Record: Send {
    /// The last seq, the last hash and the registers.
    fn head(&self) -> &Head;

    /// Entries from `from` on (or from the nearest one beyond it), in the order of `direction`.
    /// Returns at least one if there is any, and stops once `limit` is reached.
    fn entries(
        &self,
        from: Seq,
        direction: Direction,
        limit: Limit,
    ) -> Result<Vec<Entry>, StorageError>;

    /// The blob with this hash.
    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError>;
}

/// One session, open to write.
pub trait Storage: Record {
    /// Keeps all of `commit` or none of it.
    ///
    /// A commit that does not extend the head ([`Head::admit`]), or that would give the session a
    /// name ([`Head::name`]) that another has, is refused and changes nothing. After a failed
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

/// The order in which entries are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Oldest first.
    Forward,
    /// Newest first.
    Backward,
}

/// How much to read at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The most entries.
    pub count: usize,
    /// Reading stops with the entry that takes the payloads to this size.
    pub bytes: usize,
}

impl Limit {
    /// Takes as many of `entries` as this limit allows.
    pub fn page(self, entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        for entry in entries {
            bytes += entry.payload.as_str().len();
            page.push(entry);
            if page.len() >= self.count || bytes >= self.bytes {
                break;
            }
        }
        page
    }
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

/// Why a store could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// No such session.
    #[error("there is no session `{0}`")]
    NotFound(String),
    /// A session with this id exists.
    #[error("session {0} exists already")]
    Exists(SessionId),
    /// Another session has this name.
    #[error("another session is named `{0}`")]
    NameTaken(String),
    /// Another writer holds the session.
    #[error("session {0} is in use: another tole process is writing to it")]
    InUse(SessionId),
    /// The commit does not extend the head.
    #[error("the session has moved on: expected it at seq {expected}, found it at seq {found}")]
    Stale {
        /// Where the caller believed the session to be.
        expected: Seq,
        /// Where it is.
        found: Seq,
    },
    /// The session's head hash is not the one that the caller saw.
    #[error("session {0} has changed in the meantime")]
    Changed(SessionId),
    /// No such blob.
    #[error("the session has no blob {0}")]
    MissingBlob(Digest),
    /// Stored bytes are not what was written.
    #[error("the record is damaged at {place}: {cause}")]
    Damaged {
        /// Where.
        place: String,
        /// What is wrong.
        cause: String,
    },
    /// A later release wrote this.
    #[error("{place} has storage version {found}, and this tole reads up to version {supported}")]
    TooNew {
        /// The file or database.
        place: String,
        /// Its version.
        found: u32,
        /// The newest that this release knows.
        supported: u32,
    },
    /// Another program's file is in the way. It was left alone.
    #[error("{place} is not a file that tole wrote")]
    Foreign {
        /// The file or database.
        place: String,
    },
    /// An earlier write failed, so what is stored is uncertain until the session is opened anew.
    #[error("the session cannot be written, because an earlier write to it failed")]
    Stopped,
    /// The system or the database refused. The error's kind tells a full disk from the rest.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was tried, and on what, such as `write /data/a.jsonl`.
        action: String,
        /// Why it failed.
        cause: io::Error,
    },
}
