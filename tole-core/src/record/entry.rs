use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Digest, EntryId, Json, Seq};
use crate::{Payload, StorageError};

/// One thing that happened in a session. It is written once and never changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Its place in the session.
    pub seq: Seq,
    /// Its id.
    pub id: EntryId,
    /// The entry before it on its branch.
    pub parent: Option<EntryId>,
    /// When it was written, in the form of [`timestamp`](crate::timestamp).
    pub at: String,
    /// Says how to read the payload. The set is open.
    pub kind: String,
    /// What happened; see [`Entry::read`].
    pub payload: Json,
    /// Covers the fields above and the hash of the entry written before it.
    pub hash: Digest,
}

impl Entry {
    /// The hash that this entry must have if it follows one with the hash `previous`.
    pub fn hash_after(&self, previous: &Digest) -> Digest {
        let mut id = Uuid::encode_buffer();
        let mut parent = Uuid::encode_buffer();
        let uuid = |id: EntryId| Uuid::from_u128(id.as_u128()).hyphenated();
        Digest::of_fields(&[
            &previous.hex(),
            self.seq.to_string().as_bytes(),
            uuid(self.id).encode_lower(&mut id).as_bytes(),
            self.parent.map_or("", |p| uuid(p).encode_lower(&mut parent)).as_bytes(),
            self.at.as_bytes(),
            self.kind.as_bytes(),
            self.payload.as_str().as_bytes(),
        ])
    }

    /// The payload, typed by the entry's kind.
    pub fn read(&self) -> Result<Payload, StorageError> {
        Payload::parse(&self.kind, &self.payload)
            .map_err(|error| self.damage(format!("its payload cannot be read: {error}")))
    }

    /// Refuses an entry that does not follow one with the hash `previous`, or was edited.
    pub fn check_hash(&self, previous: &Digest) -> Result<(), StorageError> {
        if self.hash_after(previous) == self.hash {
            return Ok(());
        }
        Err(self.damage("it does not match its hash: it was edited, or what precedes it is gone"))
    }

    pub(crate) fn damage(&self, cause: impl Into<String>) -> StorageError {
        StorageError::Damaged { place: format!("seq {}", self.seq), cause: cause.into() }
    }
}
