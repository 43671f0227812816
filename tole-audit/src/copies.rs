//! A session that several stores hold, as after a restored backup: which copy counts, and how the
//! others relate to it.

use std::{cmp::Reverse, fmt};

use tole_core::{Digest, Direction, Limit, Record, Seq, SessionId, StorageError, Store};

/// A second copy of a session that is not the same as the one that counts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StaleCopy {
    /// The session.
    pub session: SessionId,
    /// The store that holds this copy.
    pub store: String,
    /// The store whose copy is read and written.
    pub current: String,
    /// Whether this copy has entries that the current one lacks. Otherwise it is only behind.
    pub diverged: bool,
}

impl fmt::Display for StaleCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { session, store, current, diverged } = self;
        let how = if *diverged { "has entries that are not in" } else { "is behind" };
        write!(
            f,
            "session {session} has two copies that differ: the one in the {store} store {how} the \
             one in the {current} store"
        )
    }
}

/// The store whose copy of session `id` is read and written: the one with the most entries, and of
/// equal ones the first in `stores`. A copy that cannot be read counts only if there is no other.
pub fn current_copy<'a>(stores: &[&'a dyn Store], id: SessionId) -> Option<&'a dyn Store> {
    copies(stores, id).first().map(|copy| copy.store)
}

/// The copies of session `id` that differ from its [`current_copy`].
pub fn stale_copies(stores: &[&dyn Store], id: SessionId) -> Vec<StaleCopy> {
    let copies = copies(stores, id);
    let Some((current, others)) = copies.split_first() else { return Vec::new() };
    let Some(record) = &current.record else { return Vec::new() };
    let compare = |other: &Copy<'_>| {
        (other.tip != current.tip).then(|| StaleCopy {
            session: id,
            store: other.store.kind().to_owned(),
            current: current.store.kind().to_owned(),
            diverged: other.tip.is_none_or(|tip| entry_at(&**record, tip.0) != Some(tip)),
        })
    };
    others.iter().filter_map(compare).collect()
}

struct Copy<'a> {
    store: &'a dyn Store,
    record: Option<Box<dyn Record>>,
    /// The seq and hash of its last entry, unless it is damaged.
    tip: Option<(Seq, Digest)>,
}

/// The current copy comes first.
fn copies<'a>(stores: &[&'a dyn Store], id: SessionId) -> Vec<Copy<'a>> {
    let mut copies = Vec::new();
    for &store in stores {
        let record = match store.read(id) {
            Ok(record) => Some(record),
            // A store that cannot even be listed says nothing about this session.
            Err(StorageError::Damaged { .. }) if store.named("").is_ok() => None,
            Err(_) => continue,
        };
        let tip = record.as_deref().and_then(|record| entry_at(record, record.head().seq));
        copies.push(Copy { store, record, tip });
    }
    copies.sort_by_key(|copy| Reverse(copy.tip.map(|(seq, _)| seq)));
    copies
}

/// The seq and hash of the last entry at or before `seq`.
pub(crate) fn entry_at(record: &dyn Record, seq: Seq) -> Option<(Seq, Digest)> {
    let page = record.entries(seq, Direction::Backward, Limit { count: 1, bytes: 1 }).ok()?;
    page.first().map(|entry| (entry.seq, entry.hash))
}
