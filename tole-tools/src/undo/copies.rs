//! Where the bytes to put back come from.

use std::{
    fs::File,
    io::{self, Cursor, Read},
};

use tole_core::{Digest, Record};

use crate::snapshot::store::Snapshots;

/// The private store, and the blobs of a session that had none.
#[derive(Clone, Copy)]
pub(super) struct Copies<'a> {
    pub(super) store: Option<&'a Snapshots>,
    pub(super) record: &'a dyn Record,
}

impl Copies<'_> {
    pub(super) fn has(&self, digest: &Digest) -> bool {
        self.open(digest).is_ok()
    }

    /// Whoever reads it checks it against its hash.
    pub(super) fn open(&self, digest: &Digest) -> io::Result<Box<dyn Read>> {
        if let Some(Ok(file)) = self.store.map(|store| File::open(store.object(digest))) {
            return Ok(Box::new(file));
        }
        Ok(Box::new(Cursor::new(self.record.blob(digest).map_err(io::Error::other)?)))
    }
}
