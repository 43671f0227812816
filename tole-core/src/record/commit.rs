use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Digest, Entry, Json, Seq};
use crate::StorageError;

pub(crate) const NAME_REGISTER: &str = "fact/name";

/// Entries and register writes that a store keeps together or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    /// The seq of the head that this commit extends.
    pub prev_seq: Seq,
    /// The seq of the head after it. Always above `prev_seq`, even without entries.
    pub seq: Seq,
    /// New entries, in rising order of seq.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
    /// Registers to write, by `namespace/key`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, Json>,
    /// Registers to delete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delete: Vec<String>,
}

/// Where a session stands after its last commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The last seq taken, or 0.
    pub seq: Seq,
    /// The hash of the last entry, or all zeros.
    pub hash: Digest,
    /// The session's only mutable state, in the namespaces `lane`, `op`, `pending` and `fact`.
    /// It sums up the entries, so that opening a session need not read them.
    pub registers: BTreeMap<String, Json>,
}

impl Head {
    /// Refuses a commit that does not extend this head.
    pub fn admit(&self, commit: &Commit) -> Result<(), StorageError> {
        if commit.prev_seq == self.seq && commit.seq > self.seq {
            return Ok(());
        }
        Err(StorageError::Stale { expected: commit.prev_seq, found: self.seq })
    }

    /// Moves the head past `commit`.
    pub fn apply(&mut self, commit: &Commit) {
        self.seq = commit.seq;
        if let Some(last) = commit.entries.last() {
            self.hash = last.hash;
        }
        for key in &commit.delete {
            self.registers.remove(key);
        }
        self.registers.extend(commit.set.iter().map(|(key, value)| (key.clone(), value.clone())));
    }

    /// The session's name, which a store keeps unique.
    pub fn name(&self) -> Option<String> {
        self.registers.get(NAME_REGISTER)?.parse().ok()
    }

    /// The name that the session would have after `commit`.
    pub(crate) fn name_after(&self, commit: &Commit) -> Option<String> {
        match commit.set.get(NAME_REGISTER) {
            Some(name) => name.parse().ok(),
            None if commit.delete.iter().any(|key| key == NAME_REGISTER) => None,
            None => self.name(),
        }
    }
}
