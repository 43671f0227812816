//! The files beside a log: its blobs, and the torn tails that were cut off it.

use std::ops::Range;

use tole_core::{Digest, Repair, SessionId, StorageError};

use crate::{
    disk::{Access, Flush},
    home::{Handle, Home, Result},
};

impl Home {
    pub(crate) fn blob(&self, id: SessionId, digest: &Digest) -> Result<Vec<u8>> {
        let file = self.find(self.blobs(id).join(digest.to_string()), Access::Read)?;
        file.ok_or(StorageError::MissingBlob(*digest))?.read_all()
    }

    /// Makes the session's folder durable, whoever created it.
    pub(crate) fn prepare_blobs(&self, id: SessionId) -> Result<()> {
        self.create_folder(&self.blobs(id))?;
        self.flush_folder(&self.all_blobs(), Flush::BlobFolder)
    }

    /// Writes in place. A blob that a crash tore is named by no commit; one that is there already
    /// gets the same bytes again, since nothing shows that they reached the disk.
    pub(crate) fn put_blob(&self, id: SessionId, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        let file = self.open(self.blobs(id).join(digest.to_string()), Access::Create)?;
        file.write(bytes, 0)?;
        if file.stat()?.len > bytes.len() as u64 {
            file.truncate(bytes.len() as u64)?;
        }
        file.flush(Flush::Blob)?;
        self.flush_folder(&self.blobs(id), Flush::BlobName)?;
        Ok(digest)
    }

    /// Copies `tail` of `log` to a new file, durably.
    pub(crate) fn save_tail(
        &self,
        id: SessionId,
        log: &Handle,
        tail: Range<u64>,
    ) -> Result<Repair> {
        self.prepare_blobs(id)?;
        let folder = self.blobs(id);
        let names = self.names(&folder)?;
        let numbers = names.iter().filter_map(|name| name.strip_prefix("torn-")?.parse().ok());
        let number = numbers.max().map_or(1, |last: u32| u64::from(last) + 1);
        let file = self.open(folder.join(format!("torn-{number}")), Access::Create)?;
        let saved = log
            .pieces(tail.clone(), |bytes, offset| file.write(bytes, offset - tail.start))
            .and_then(|()| file.flush(Flush::Tail));
        if let Err(error) = saved {
            // The log still has these bytes, and a full disk needs the room.
            let _ = self.remove_file(&file.path);
            return Err(error);
        }
        self.flush_folder(&folder, Flush::BlobName)?;
        Ok(Repair { bytes: tail.end - tail.start, saved_to: file.path.display().to_string() })
    }
}
