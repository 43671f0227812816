//! Erasing a session, and finding where its text lives on.

use std::{ops::ControlFlow, time::SystemTime};

use tole_core::{
    Digest, Direction, EntryId, Facts, Finding, Limit, Removal, SessionId, SessionInfo,
    StorageError, Store, timestamp,
};

use crate::{error::Error, listing::list};

/// The tool through which a model searches other sessions.
pub const SEARCH_TOOL: &str = "search_history";
/// The tool through which it reads them.
pub const READ_TOOL: &str = "read_history";

/// Removes session `id` from each of `stores` that holds it, and returns the records that they
/// keep. With `seen`, a session whose head hash has moved on since is refused.
///
/// A host that keeps an index calls this inside `Index::erase`.
pub fn remove(
    stores: &[&dyn Store],
    id: SessionId,
    seen: Option<Digest>,
) -> Result<Vec<Removal>, Error> {
    let mut copies = Vec::new();
    let mut unfinished = Ok(());
    for &store in stores {
        match store.read(id) {
            Ok(record) => copies.push((store, Some(record.head().hash))),
            Err(StorageError::Damaged { .. }) => copies.push((store, None)),
            // An interrupted removal or a move may have left traces, which this clears away.
            Err(StorageError::NotFound(_)) => match store.remove(&erasure(id, None)) {
                Ok(()) | Err(StorageError::NotFound(_)) => {}
                Err(error) => unfinished = Err(error),
            },
            // Another program's file holds no session.
            Err(StorageError::Foreign { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    if copies.is_empty() {
        return Err(unfinished.err().unwrap_or(StorageError::NotFound(id.to_string())).into());
    }
    if seen.is_some() && copies.iter().all(|(_, hash)| *hash != seen) {
        return Err(StorageError::Changed(id).into());
    }
    let mut removals = Vec::new();
    for (store, hash) in copies {
        let removal = erasure(id, hash);
        store.remove(&removal)?;
        removals.push(removal);
    }
    unfinished?;
    Ok(removals)
}

fn erasure(id: SessionId, hash: Option<Digest>) -> Removal {
    Removal { id, at: timestamp(SystemTime::now()), hash, moved_to: None }
}

/// The other sessions that share entries with session `id` of `store`: its forks and salvages,
/// theirs in turn, and those that it came from itself.
pub fn relatives(stores: &[&dyn Store], store: &dyn Store, id: SessionId) -> Vec<SessionInfo> {
    // Every copy keeps the ids of the entries, so a family shares its first one.
    let mut first = None;
    let _ = store.scan(id, &mut |finding| match finding {
        Finding::Entry(entry) => {
            first = Some(entry.id);
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    let source = lineage(store, id).and_then(|(_, source)| source);
    let related = |info: &SessionInfo| {
        let store = stores.iter().find(|store| store.kind() == info.store);
        let theirs = store.and_then(|store| lineage(*store, info.id));
        source == Some(info.id)
            || theirs.is_some_and(|(start, from)| Some(start) == first || from == Some(id))
    };
    list(stores).sessions.into_iter().filter(|info| info.id != id).filter(related).collect()
}

/// A session's first entry, and the session that it was made from.
fn lineage(store: &dyn Store, id: SessionId) -> Option<(EntryId, Option<SessionId>)> {
    let record = store.read(id).ok()?;
    let first = record.entries(0, Direction::Forward, Limit { count: 1, bytes: 1 }).ok()?.pop()?;
    let source = Facts::of(record.head()).ok()?.source.and_then(|source| source.parse().ok());
    Some((first.id, source))
}
