//! The sessions of several stores as one list.

use std::cmp::Reverse;

use tole_core::{SessionInfo, StorageError, Store};

/// What [`list`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Newest first.
    pub sessions: Vec<SessionInfo>,
    /// Why some stores could not be listed.
    pub failures: Vec<StorageError>,
}

/// Lists each session once. A store that fails hides no other, and of the two copies that an
/// interrupted move leaves, the longer one counts.
pub fn list(stores: &[&dyn Store]) -> Listing {
    let Listing { mut sessions, mut failures } = Listing::default();
    for store in stores {
        match store.list() {
            Ok(found) => sessions.extend(found),
            Err(error) => failures.push(error),
        }
    }
    sessions.sort_by_cached_key(|info| (info.id, Reverse(info.seq)));
    sessions.dedup_by_key(|info| info.id);
    sessions.sort_unstable_by(|a, b| (&b.updated_at, b.id).cmp(&(&a.updated_at, a.id)));
    Listing { sessions, failures }
}
