//! Invariants of the bytes on the disk.

use std::{fs, io, path::PathBuf};

use super::evidence::Evidence;
use crate::{
    error::{Result, ensure},
    marker::markers_in,
    scratch::{Scratch, parse},
    server::SECRET,
    snapshot::Verified,
};

/// Where the exact copies for `undo` are kept, which may hold a secret.
const PRIVATE_COPIES: &str = "home/snapshots";

/// Holds for an `rm` that was killed too: the snapshot's commands came after it, and finish it.
pub(super) fn erased_text_is_nowhere(Evidence { history, stored, .. }: &Evidence<'_>) -> Result {
    if history.erased.is_empty() {
        return Ok(());
    }
    for (path, bytes) in *stored {
        let left = &markers_in(bytes) & &history.erased;
        ensure!(left.is_empty(), "{} still holds {left:?}", path.display());
    }
    Ok(())
}

pub(super) fn the_secret_is_nowhere(evidence: &Evidence<'_>) -> Result {
    ensure!(!evidence.server.received().secret, "it was sent to the model");
    for outcome in evidence.round.outcomes {
        let printed = outcome.stdout.contains(SECRET) || outcome.stderr.contains(SECRET);
        ensure!(!printed, "it was printed by {outcome}");
    }
    for (path, bytes) in evidence.stored {
        let holds_it = String::from_utf8_lossy(bytes).contains(SECRET);
        ensure!(!holds_it || path.starts_with(PRIVATE_COPIES), "it is in {}", path.display());
    }
    Ok(())
}

/// Copies `tole.db`, and nothing beside it, into a new home. Without a write-ahead log there is
/// nothing that a copy could lack, and none is made.
pub(crate) fn copy_database(scratch: &Scratch<'_>) -> io::Result<Option<PathBuf>> {
    let log = fs::metadata(scratch.home().join("tole.db-wal"));
    if !log.is_ok_and(|log| log.len() > 0) {
        return Ok(None);
    }
    let home = scratch.path("copy");
    if home.exists() {
        fs::remove_dir_all(&home)?;
    }
    fs::create_dir(&home)?;
    fs::copy(scratch.home().join("tole.db"), home.join("tole.db"))?;
    Ok(Some(home))
}

pub(super) fn the_database_copy_is_whole(evidence: &Evidence<'_>) -> Result {
    let Some(home) = &evidence.database_copy else { return Ok(()) };
    let copied: Vec<Verified> = parse(&evidence.scratch.read(home, &["verify", "--json"])?.stdout)?;
    for row in evidence.round.after.listing.iter().filter(|row| row.store == "sqlite") {
        let is_whole = copied.iter().any(|head| head.session == row.id && head.hash == row.hash);
        ensure!(is_whole, "the copy lacks all or a part of {}", row.id);
    }
    Ok(())
}
