//! Writing a log anew, beside the old one: for compaction and for migration.

use std::{mem, ops::Range};

use tole_core::{Commit, Direction};

use crate::{
    disk::Flush,
    home::{Handle, Result},
    line::{self, Seal},
    reader::Reader,
};

/// Entries share a line up to about this size, so that reading one does not parse many.
const BATCH_BYTES: usize = 16 << 10;
/// What an entry takes beside its payload, roughly.
const ENTRY_BYTES: usize = 250;
const WRITE_BYTES: usize = 256 << 10;

/// Copies every entry of `log`, and its registers once, to a flushed file at the draft's path.
/// Returns that file, its body and its checkpoint. Damage anywhere in `log` is an error.
pub(crate) fn aside(log: &Reader) -> Result<(Handle, Range<u64>, Range<u64>)> {
    let file = log.home.create(log.home.draft(log.id))?;
    let mut bytes = Vec::new();
    let mut written = 0;
    line::push_header(&mut bytes, log.home.tuning.version);
    let body_start = bytes.len() as u64;
    let mut batch = Commit::default();
    let mut batch_bytes = 0;
    log.commits(0, Direction::Forward, |commit| {
        for entry in commit.entries {
            if batch_bytes >= BATCH_BYTES {
                let next = Commit { prev_seq: batch.seq, ..Commit::default() };
                line::push(&mut bytes, &mem::replace(&mut batch, next));
                batch_bytes = 0;
            }
            batch_bytes += ENTRY_BYTES + entry.payload.as_str().len();
            batch.seq = entry.seq;
            batch.entries.push(entry);
        }
        if bytes.len() >= WRITE_BYTES {
            file.write(&bytes, written)?;
            written += bytes.len() as u64;
            bytes.clear();
        }
        Ok(true)
    })?;
    let head = &log.head;
    line::push(&mut bytes, &Commit { seq: head.seq, set: head.registers.clone(), ..batch });
    let start = written + bytes.len() as u64;
    let checkpoint = if start >= log.home.tuning.checkpoint_bytes {
        line::push_checkpoint(&mut bytes, head);
        start..written + bytes.len() as u64
    } else {
        body_start..body_start
    };
    line::push(&mut bytes, &Seal { seq: head.seq, aside: true });
    file.write(&bytes, written)?;
    file.flush(Flush::Rewrite)?;
    Ok((file, body_start..written + bytes.len() as u64, checkpoint))
}
