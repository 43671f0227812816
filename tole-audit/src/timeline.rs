//! Walking a session forwards, and on from where the walk stopped.

use std::{io, ops::ControlFlow};

use serde::{Deserialize, Serialize};
use tole_core::{
    Digest, Direction, Entries, Entry, Finding, Record, Seq, SessionId, StorageError, Store,
    checked_blob,
};

use crate::{Error, error::damaged};

pub(crate) const NOT_INTACT: &str =
    "it does not match its hash: it was edited, or what precedes it is gone";

/// An entry as it is stored, and whether it can be trusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The entry.
    pub entry: Entry,
    /// Whether it matches its hash, given the entry before it.
    pub intact: bool,
}

impl Step {
    /// Checks `entry` against `previous`, which then becomes this entry's hash.
    pub(crate) fn after(previous: &mut Digest, entry: Entry) -> Self {
        let intact = entry.check_hash(previous).is_ok();
        *previous = entry.hash;
        Self { entry, intact }
    }
}

/// A place in a session from which to read on.
///
/// It holds nothing open between reads, so calling [`read`](Self::read) again and again follows a
/// session that is being written, across a compaction too.
pub struct Timeline<'a> {
    store: &'a dyn Store,
    id: SessionId,
    /// The last entry that was passed.
    seq: Seq,
    hash: Digest,
}

impl<'a> Timeline<'a> {
    /// Starts before the first entry.
    pub fn new(store: &'a dyn Store, id: SessionId) -> Self {
        Self { store, id, seq: 0, hash: Digest::default() }
    }

    /// Starts before the last `count` entries instead, without reading the earlier ones.
    pub fn tail(self, count: usize) -> Result<Self, Error> {
        let record = self.store.read(self.id)?;
        let mut newest_first = Entries::new(&*record, record.head().seq, Direction::Backward);
        for entry in newest_first.by_ref().take(count) {
            entry?;
        }
        let before = newest_first.next().transpose()?;
        let (seq, hash) = before.map(|entry| (entry.seq, entry.hash)).unwrap_or_default();
        Ok(Self { seq, hash, ..self })
    }

    /// Visits the entries that have been written since the last read, oldest first. Where some
    /// cannot be read it still visits the others, and then returns the damage.
    pub fn read(&mut self, mut visit: impl FnMut(Step) -> io::Result<()>) -> Result<(), Error> {
        let store = self.store;
        let id = self.id;
        let from = self.seq.saturating_add(1);
        let mut pass = |entry: Entry| {
            if entry.seq <= self.seq {
                return Ok(());
            }
            self.seq = entry.seq;
            visit(Step::after(&mut self.hash, entry))
        };
        let outcome = store.read(id).map_err(Error::from).and_then(|record| {
            Entries::new(&*record, from, Direction::Forward).try_for_each(|e| Ok(pass(e?)?))
        });
        if let Err(Error::Core(tole_core::Error::Storage(StorageError::Damaged { .. }))) = outcome {
            try_scan(store, id, |finding| match finding {
                Finding::Entry(entry) => pass(entry),
                _ => Ok(()),
            })??;
        }
        outcome
    }
}

/// [`Store::scan`] until `visit` fails. The inner result is the visitor's.
pub(crate) fn try_scan<E>(
    store: &dyn Store,
    id: SessionId,
    mut visit: impl FnMut(Finding) -> Result<(), E>,
) -> Result<Result<(), E>, StorageError> {
    let mut outcome = Ok(());
    store.scan(id, &mut |finding| {
        outcome = visit(finding);
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(outcome)
}

/// Visits every entry of `record`, and fails unless they form its whole chain.
pub(crate) fn each_intact(
    record: &dyn Record,
    mut visit: impl FnMut(Entry) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut seq = 0;
    let mut hash = Digest::default();
    for entry in Entries::new(record, 0, Direction::Forward) {
        let entry = entry?;
        entry.check_hash(&hash)?;
        seq = entry.seq;
        hash = entry.hash;
        visit(entry)?;
    }
    if hash == record.head().hash { Ok(()) } else { Err(damaged(seq, "what follows it is gone")) }
}

/// A blob that the entry at `seq` names, checked against its hash.
pub(crate) fn intact_blob(record: &dyn Record, seq: Seq, digest: Digest) -> Result<Vec<u8>, Error> {
    checked_blob(record, &digest).map_err(|error| match error {
        StorageError::Damaged { place, cause } => damaged(seq, format!("{place}: {cause}")),
        error => error.into(),
    })
}
