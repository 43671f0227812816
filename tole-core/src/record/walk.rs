//! Reading a session a page at a time.

use std::{collections::VecDeque, vec};

use super::{Digest, Entry, EntryId, Seq};
use crate::{Direction, Limit, Record, StorageError};

const FIRST_PAGE: Limit = Limit { count: 32, bytes: 256 << 10 };
const PAGE_COUNT_MAX: usize = 1024;

/// Every entry from a seq on, in either direction, as stored. Ends after the first error.
pub struct Entries<'a> {
    record: &'a dyn Record,
    next: Option<Seq>,
    direction: Direction,
    limit: Limit,
    page: vec::IntoIter<Entry>,
}

impl<'a> Entries<'a> {
    /// Starts at `from`, or at the nearest entry beyond it.
    pub fn new(record: &'a dyn Record, from: Seq, direction: Direction) -> Self {
        Self { record, next: Some(from), direction, limit: FIRST_PAGE, page: vec![].into_iter() }
    }
}

impl Iterator for Entries<'_> {
    type Item = Result<Entry, StorageError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(entry) = self.page.next() {
            return Some(Ok(entry));
        }
        let page = match self.record.entries(self.next.take()?, self.direction, self.limit) {
            Ok(page) => page,
            Err(error) => return Some(Err(error)),
        };
        self.limit.count = PAGE_COUNT_MAX.min(self.limit.count * 4);
        self.next = page.last().and_then(|last| match self.direction {
            Direction::Forward => last.seq.checked_add(1),
            Direction::Backward => last.seq.checked_sub(1),
        });
        self.page = page.into_iter();
        self.page.next().map(Ok)
    }
}

/// The active branch, newest entry first. Each entry is checked against the hash chain, all the
/// way from the head, before it is handed out.
pub struct Branch<'a> {
    entries: Entries<'a>,
    ahead: VecDeque<Entry>,
    /// The hash that the next entry must have; `None` once the walk has ended.
    hash: Option<Digest>,
    /// The next entry on the branch; `None` at the tip.
    wanted: Option<EntryId>,
}

impl<'a> Branch<'a> {
    /// Starts at the tip.
    pub fn new(record: &'a dyn Record) -> Self {
        let head = record.head();
        Self {
            entries: Entries::new(record, head.seq, Direction::Backward),
            ahead: VecDeque::new(),
            hash: Some(head.hash),
            wanted: None,
        }
    }

    fn advance(&mut self) -> Result<Option<Entry>, StorageError> {
        while let Some(hash) = self.hash.take() {
            for entry in self.entries.by_ref().take(2 - self.ahead.len()) {
                self.ahead.push_back(entry?);
            }
            let Some(entry) = self.ahead.pop_front() else { break };
            let previous = self.ahead.front().map(|older| older.hash).unwrap_or_default();
            entry.check_hash(&previous)?;
            if entry.hash != hash {
                return Err(entry.damage("the entries after it are gone"));
            }
            self.hash = Some(previous);
            if self.wanted.is_none_or(|id| id == entry.id) {
                self.wanted = entry.parent;
                self.hash = entry.parent.and(self.hash);
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

impl Iterator for Branch<'_> {
    type Item = Result<Entry, StorageError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

/// The entry at `seq`, checked against its hash.
pub fn checked_entry(record: &dyn Record, seq: Seq) -> Result<Entry, StorageError> {
    let limit = Limit { count: 2, bytes: usize::MAX };
    let mut page = record.entries(seq, Direction::Backward, limit)?.into_iter();
    let entry = page.next().filter(|entry| entry.seq == seq).ok_or_else(|| {
        StorageError::Damaged { place: format!("seq {seq}"), cause: "the entry is gone".into() }
    })?;
    entry.check_hash(&page.next().map(|older| older.hash).unwrap_or_default())?;
    Ok(entry)
}

/// The blob with this hash, checked against it.
pub fn checked_blob(record: &dyn Record, digest: &Digest) -> Result<Vec<u8>, StorageError> {
    let bytes = record.blob(digest)?;
    if Digest::of(&bytes) == *digest {
        return Ok(bytes);
    }
    Err(StorageError::Damaged { place: format!("blob {digest}"), cause: "it was changed".into() })
}
