//! Moving a session from one store to another.

use std::time::SystemTime;

use tole_core::{
    Commit, Digest, Durability, Head, Record, Removal, SessionId, Storage, StorageError, Store,
    timestamp, verify,
};

use crate::{Error, fork::Copier, timeline::each_intact};

/// Moves a session with its id, entries, hashes and blobs, and returns its head in `target`, which
/// must be another store than `source`.
///
/// The copy appears whole or not at all, and the source goes only once the copy is durable and has
/// verified. A crash can therefore leave the session in both stores but never in neither, and
/// calling this again finishes the move, even if one of the two copies was written to meanwhile.
pub fn move_session(source: &dyn Store, id: SessionId, target: &dyn Store) -> Result<Head, Error> {
    // Opened to write for its lock: a turn must not run while the session is copied.
    let original = source.open(id)?;
    let hash = original.head().hash;
    let kept = match target.open(id) {
        Err(StorageError::NotFound(_)) => copy(&*original, id, target)?,
        Err(error) => return Err(error.into()),
        Ok(mut earlier) if verify(target, id, Some(hash))?.is_sound() => {
            // The interrupted move may have died between its last write and its flush.
            let seq = earlier.head().seq;
            let empty = Commit { prev_seq: seq, seq: seq + 1, ..Commit::default() };
            earlier.append(&empty, Durability::Flushed)?;
            earlier
        }
        Ok(earlier) => {
            let stale = earlier.head().hash;
            require_sound(source, id, hash)?;
            if !verify(source, id, Some(stale))?.is_sound() {
                return Err(Error::Diverged(id));
            }
            drop(earlier);
            target.remove(&moved(id, stale, source))?;
            copy(&*original, id, target)?
        }
    };
    // A copy is only ever removed while the other one is locked, so two opposite moves cannot each
    // remove one. A writer that slips in here changes the hash, and the store refuses the removal.
    drop(original);
    source.remove(&moved(id, hash, target))?;
    Ok(kept.head().clone())
}

/// Returns the copy, verified and locked.
fn copy(
    original: &dyn Record,
    id: SessionId,
    target: &dyn Store,
) -> Result<Box<dyn Storage>, Error> {
    let mut copier = Copier::new(original, target, id)?;
    each_intact(original, |entry| copier.copy(entry).map(drop))?;
    copier.scribe.finish()?;
    let copy = target.open(id)?;
    require_sound(target, id, original.head().hash)?;
    Ok(copy)
}

fn require_sound(store: &dyn Store, id: SessionId, hash: Digest) -> Result<(), Error> {
    let Some(fault) = verify(store, id, Some(hash))?.fault else { return Ok(()) };
    let place = format!("{} in the {} store", fault.place, store.kind());
    Err(StorageError::Damaged { place, cause: fault.cause }.into())
}

fn moved(id: SessionId, hash: Digest, to: &dyn Store) -> Removal {
    let at = timestamp(SystemTime::now());
    Removal { id, at, hash: Some(hash), moved_to: Some(to.kind().to_owned()) }
}
