//! A session as it stood when it was opened, and finding its entries by seq.

use std::{ops::Range, sync::Arc};

use tole_core::{Commit, Digest, Direction, Entry, Head, Limit, Record, Seq, SessionId};

use crate::{
    cursor::Cursor,
    disk::Access,
    home::{Handle, Home, Result},
    line::{self, Line},
    log::{Loaded, OUT_OF_ORDER, damage},
};

/// Below this, reading on is quicker than halving.
const SEARCH_BYTES_MIN: u64 = 8 << 10;

pub(crate) struct Reader {
    pub(crate) home: Arc<Home>,
    pub(crate) id: SessionId,
    pub(crate) file: Handle,
    pub(crate) head: Head,
    /// The sound lines after the header. No writer ever changes them.
    pub(crate) body: Range<u64>,
}

impl Reader {
    pub(crate) fn open(home: &Arc<Home>, id: SessionId) -> Result<Self> {
        let (file, log) = Loaded::open(home, id, Access::Read)?;
        let body = log.outline.body.start..log.end;
        Ok(Self { home: home.clone(), id, file, head: log.head, body })
    }

    /// The stretch from the end of the last sound commit below `seq` to the end of the next one.
    /// So damage stops only those who read across it.
    fn locate(&self, seq: Seq) -> Result<Range<u64>> {
        let Range { start: mut low, end: mut high } = self.body;
        while high - low > SEARCH_BYTES_MIN && seq > 1 {
            let middle = low + (high - low) / 2;
            let mut cursor = Cursor::new(&self.file, self.body.clone());
            let start = cursor.line_from(middle)?.map_or(high, |part| part.end);
            match next_commit(&mut cursor, start..high)? {
                Some((found, end)) if found < seq => low = end.min(self.body.end),
                _ => high = middle,
            }
            high = high.max(low);
        }
        let mut cursor = Cursor::new(&self.file, self.body.clone());
        loop {
            match next_commit(&mut cursor, low..self.body.end)? {
                Some((found, end)) if found < seq => low = end,
                Some((_, end)) => return Ok(low..end),
                None => return Ok(low..self.body.end),
            }
        }
    }

    /// Hands `take` each commit from the one that holds `from` on, until it returns `false`.
    pub(crate) fn commits(
        &self,
        from: Seq,
        direction: Direction,
        mut take: impl FnMut(Commit) -> Result<bool>,
    ) -> Result<()> {
        let forward = direction == Direction::Forward;
        let mut at = match direction {
            Direction::Forward if from > self.head.seq => return Ok(()),
            Direction::Forward => self.locate(from)?.start,
            Direction::Backward if from >= self.head.seq => self.body.end,
            Direction::Backward => self.locate(from)?.end,
        };
        let mut cursor = Cursor::new(&self.file, self.body.clone());
        // The seq at which the last commit taken meets the next.
        let mut joint = None;
        while let Some(line) =
            if forward { cursor.line_from(at)? } else { cursor.line_before(at)? }
        {
            let parsed = Line::parse(cursor.text(&line)?);
            if let Line::Commit(commit) =
                parsed.map_err(|why| damage(&self.file, line.start, why))?
            {
                let (near, far) = match direction {
                    Direction::Forward => (commit.prev_seq, commit.seq),
                    Direction::Backward => (commit.seq, commit.prev_seq),
                };
                let is_gap = match joint.replace(far) {
                    Some(joint) => joint != near,
                    None => commit.prev_seq >= from.max(1),
                };
                if is_gap {
                    return Err(damage(&self.file, line.start, OUT_OF_ORDER));
                }
                if !take(commit)? {
                    return Ok(());
                }
            }
            at = if forward { line.end } else { line.start };
        }
        if joint.unwrap_or_default() != if forward { self.head.seq } else { 0 } {
            return Err(damage(&self.file, at, OUT_OF_ORDER));
        }
        Ok(())
    }
}

/// The seq and the end of the first sound commit that starts within `starts`.
fn next_commit(cursor: &mut Cursor<'_>, mut starts: Range<u64>) -> Result<Option<(Seq, u64)>> {
    while !starts.is_empty()
        && let Some(line) = cursor.line_from(starts.start)?
    {
        if let Some(seq) = line::commit_seq(cursor.text(&line)?) {
            return Ok(Some((seq, line.end)));
        }
        starts.start = line.end;
    }
    Ok(None)
}

impl Record for Reader {
    fn head(&self) -> &Head {
        &self.head
    }

    fn entries(&self, from: Seq, direction: Direction, limit: Limit) -> Result<Vec<Entry>> {
        let mut page = Vec::new();
        let mut bytes = 0;
        self.commits(from, direction, |Commit { mut entries, .. }| {
            match direction {
                Direction::Forward => entries.retain(|entry| entry.seq >= from),
                Direction::Backward => {
                    entries.retain(|entry| entry.seq <= from);
                    entries.reverse();
                }
            }
            Ok(entries.into_iter().all(|entry| {
                bytes += entry.payload.as_str().len();
                page.push(entry);
                page.len() < limit.count && bytes < limit.bytes
            }))
        })?;
        Ok(page)
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>> {
        self.home.blob(self.id, digest)
    }
}
