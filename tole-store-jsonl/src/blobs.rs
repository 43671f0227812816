//! A session's blobs: a file each, named by its hash.

use tole_core::{Digest, SessionId, StorageError};

use crate::{
    disk::{Access, Flush},
    home::{Home, Result},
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
}
