//! The sessions of several stores as one list.

use std::collections::HashSet;

use tole_core::{Removal, SessionId, SessionInfo, StorageError, Store};

use crate::copies::{StaleCopy, current_copy, stale_copies};

/// How often a session that keeps moving is looked for.
const SEARCHES_MAX: usize = 3;

/// What [`list`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Newest first.
    pub sessions: Vec<SessionInfo>,
    /// Why some stores could not be listed.
    pub failures: Vec<StorageError>,
    /// Second copies that differ from the listed ones.
    pub stale: Vec<StaleCopy>,
    /// The kinds of the stores that failed.
    pub(crate) unlisted: Vec<String>,
}

impl Listing {
    /// What the list leaves out, as sentences: whole stores, and copies with entries of their own.
    pub fn missing(&self) -> Vec<String> {
        let stores = self.failures.iter().map(|why| format!("a store is left out: {why}"));
        let copies = self.stale.iter().filter(|copy| copy.diverged).map(StaleCopy::to_string);
        stores.chain(copies).collect()
    }
}

/// Lists each session once, also one that is being moved. A store that fails hides no other.
pub fn list(stores: &[&dyn Store]) -> Listing {
    let mut listing = Listing::default();
    let mut readable = Vec::new();
    let mut watched = Vec::new();
    for &store in stores {
        match store.list() {
            Ok(found) => listing.sessions.extend(found),
            Err(error) => {
                listing.failures.push(error);
                listing.unlisted.push(store.kind().to_owned());
                continue;
            }
        }
        readable.push(store);
        if readable.len() > 1 {
            watched.extend(store.removals().unwrap_or_default());
        }
    }
    add_moved(&mut listing.sessions, &readable, &watched);

    listing.sessions.sort_by_key(|info| info.id);
    let pairs = listing.sessions.windows(2);
    let mut doubled: Vec<_> = pairs.filter(|p| p[0].id == p[1].id).map(|p| p[0].id).collect();
    doubled.dedup();
    for id in doubled {
        if let Some(current) = describe(&readable, id) {
            // The listed line also knows whether a process is working on it.
            let is_listed = |info: &SessionInfo| info.id == id && info.store == current.store;
            let listed = listing.sessions.iter().find(|info| is_listed(info)).cloned();
            listing.sessions.retain(|info| info.id != id);
            listing.sessions.push(listed.unwrap_or(current));
        }
        listing.stale.extend(stale_copies(&readable, id));
    }
    listing.sessions.dedup_by_key(|info| info.id);
    listing.sessions.sort_unstable_by(|a, b| (&b.updated_at, b.id).cmp(&(&a.updated_at, a.id)));
    listing
}

/// Stores are listed one after another, so a session that moved meanwhile from a later store to an
/// earlier one was in neither list. The later store's record of the move shows it.
fn add_moved(sessions: &mut Vec<SessionInfo>, stores: &[&dyn Store], removals: &[Removal]) {
    if removals.is_empty() {
        return;
    }
    let mut seen: HashSet<_> = sessions.iter().map(|info| info.id).collect();
    for removal in removals.iter().rev() {
        if seen.insert(removal.id) && removal.moved_to.is_some() {
            sessions.extend((0..SEARCHES_MAX).find_map(|_| describe(stores, removal.id)));
        }
    }
}

fn describe(stores: &[&dyn Store], id: SessionId) -> Option<SessionInfo> {
    let store = current_copy(stores, id)?;
    match store.read(id) {
        Ok(record) => Some(SessionInfo::new(id, store.kind(), record.head())),
        Err(StorageError::NotFound(_)) => None,
        Err(error) => Some(SessionInfo::damaged(id, store.kind(), &error)),
    }
}
