//! What a backend provides for reading one session.

use super::{Digest, Entry, Head, Seq, StorageError};

/// One session, open to read.
pub trait Record: Send {
    /// The last seq, the last hash and the registers.
    fn head(&self) -> &Head;

    /// Entries from `from` on (or from the nearest one beyond it), in the order of `direction`.
    /// Returns at least one if there is any, and stops once `limit` is reached.
    fn entries(
        &self,
        from: Seq,
        direction: Direction,
        limit: Limit,
    ) -> Result<Vec<Entry>, StorageError>;

    /// The blob with this hash.
    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError>;
}

/// The order in which entries are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Oldest first.
    Forward,
    /// Newest first.
    Backward,
}

/// How much to read at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The most entries.
    pub count: usize,
    /// Reading stops with the entry that takes the payloads to this size.
    pub bytes: usize,
}

impl Limit {
    /// Takes as many of `entries` as this limit allows.
    pub fn page(self, entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
        let mut page = Vec::new();
        let mut bytes = 0;
        for entry in entries {
            bytes += entry.payload.as_str().len();
            page.push(entry);
            if page.len() >= self.count || bytes >= self.bytes {
                break;
            }
        }
        page
    }
}
