//! Torn tails, kept among the session's blobs.
//!
//! A note lists those that the session has not recorded yet. It is written before the log is cut,
//! so a writer who dies in the middle of a repair leaves the rest of it to the next.

use std::{ops::Range, path::PathBuf};

use serde::{Deserialize, Serialize};
use tole_core::{Repair, SessionId};

use crate::{
    disk::{Access, Flush},
    home::{Handle, Home, Result},
};

#[derive(Serialize, Deserialize)]
struct Tail {
    number: u64,
    bytes: u64,
}

impl Home {
    fn tail(&self, id: SessionId, number: u64) -> PathBuf {
        self.blobs(id).join(format!("torn-{number}"))
    }

    fn note(&self, id: SessionId) -> PathBuf {
        self.blobs(id).join("unrecorded")
    }

    /// Copies `tail` of `log` to a new file in the session's folder of blobs, durably.
    pub(crate) fn save_tail(&self, id: SessionId, log: &Handle, tail: Range<u64>) -> Result<()> {
        let names = self.names(&self.blobs(id))?;
        let numbers = names.iter().filter_map(|name| name.strip_prefix("torn-")?.parse().ok());
        let number = numbers.max().map_or(1, |last: u32| u64::from(last) + 1);
        let file = self.open(self.tail(id, number), Access::Create)?;
        let saved = log
            .pieces(tail.clone(), |bytes, offset| file.write(bytes, offset - tail.start))
            .and_then(|()| file.flush(Flush::Tail));
        if let Err(error) = saved {
            // The log still has these bytes, and a full disk needs the room.
            let _ = self.remove_file(&file.path);
            return Err(error);
        }
        self.flush_folder(&self.blobs(id), Flush::BlobName)?;
        self.add_row(self.note(id), &Tail { number, bytes: tail.end - tail.start }, Flush::Tail)?;
        self.flush_folder(&self.blobs(id), Flush::Tail)
    }

    pub(crate) fn unrecorded_tails(&self, id: SessionId) -> Result<Vec<Repair>> {
        let repair = |Tail { number, bytes }| Repair {
            bytes,
            saved_to: self.tail(id, number).display().to_string(),
        };
        Ok(self.rows(self.note(id))?.into_iter().map(repair).collect())
    }

    /// If the note outlives this, its tails are recorded twice, and that is all.
    pub(crate) fn mark_tails_recorded(&self, id: SessionId) {
        let _ = self.remove_file(&self.note(id));
    }
}
