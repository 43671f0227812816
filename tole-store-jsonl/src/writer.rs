//! The one writer of a session: appending, sealing, repairing, and giving a log its name.

use std::{io, ops::Range, sync::Arc};

use tole_core::{
    Commit, Digest, Direction, Durability, Entry, Head, Limit, Record, Repair, Seq, SessionId,
    Storage, StorageError,
};

use crate::{
    disk::{Access, DiskLock, Flush, LockWait},
    home::{Home, IoContext, Result},
    line::{self, LINE_BYTES_MAX, Seal},
    log::{Loaded, Outline},
    names::Names,
    reader::Reader,
    rewrite,
};

/// However large the registers grow, checkpoints take at most one part in this many of a log.
const CHECKPOINT_SHARE: u64 = 4;

pub(crate) struct Writer {
    log: Reader,
    /// Taken only by `drop`.
    lock: Option<Box<dyn DiskLock>>,
    stage: Stage,
    identity: u64,
    checkpoint: Range<u64>,
    has_blob_folder: bool,
    stopped: bool,
    repairs: Vec<Repair>,
    /// How many of them the session has still to record. It does so first, in a flushed commit each.
    unrecorded: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Draft,
    /// It has its name, which a power cut might still take.
    Named,
    Durable,
}

impl Writer {
    pub(crate) fn create(home: &Arc<Home>, id: SessionId) -> Result<Self> {
        let refuse_existing = || match home.stat(&home.log(id))? {
            Some(_) => Err(StorageError::Exists(id)),
            None => Ok(()),
        };
        refuse_existing()?;
        home.prepare()?;
        let lock = home.lock(id, LockWait::Brief)?;
        refuse_existing()?;
        home.sweep(Some(id))?;
        let file = home.open(home.draft(id), Access::Create)?;
        let log = Reader { home: home.clone(), id, file, head: Head::default(), body: 0..0 };
        let mut writer = Self::new(log, lock, Stage::Draft, 0..0)?;
        let mut header = Vec::new();
        line::push_header(&mut header, home.tuning.version);
        writer.write(&header)?;
        writer.log.body.start = writer.log.body.end;
        Ok(writer)
    }

    pub(crate) fn open(home: &Arc<Home>, id: SessionId) -> Result<Self> {
        let lock = home.lock_existing(id)?;
        let (file, loaded) = Loaded::open(home, id, Access::Write)?;
        let Outline { version, body, seal } = loaded.outline;
        let stage = match seal {
            Some((_, Seal { aside: false, .. })) => Stage::Durable,
            _ => Stage::Named,
        };
        let head = loaded.head;
        let sound = body.start..loaded.end;
        let log = Reader { home: home.clone(), id, file, head, body: sound };
        let mut writer = Self::new(log, lock, stage, loaded.checkpoint)?;
        writer.take_over(seal.map_or(0, |(start, _)| start), body.end)?;
        if version < Some(home.tuning.version) {
            writer.rewrite()?;
        }
        Ok(writer)
    }

    fn new(
        log: Reader,
        lock: Box<dyn DiskLock>,
        stage: Stage,
        checkpoint: Range<u64>,
    ) -> Result<Self> {
        Ok(Self {
            identity: log.file.stat()?.identity,
            log,
            lock: Some(lock),
            stage,
            checkpoint,
            has_blob_folder: false,
            stopped: false,
            repairs: Vec::new(),
            unrecorded: 0,
        })
    }

    /// Deals with what the last writer left between `unvouched` and `len`.
    fn take_over(&mut self, unvouched: u64, len: u64) -> Result<()> {
        if self.log.body.end < len {
            self.prepare_blobs()?;
        }
        let Reader { home, id, file, body, .. } = &self.log;
        // After a failed flush the system shows these bytes but will never write them.
        if home.tuning.write_again {
            file.pieces(unvouched..body.end, |bytes, offset| file.write(bytes, offset))?;
        }
        if body.end < len {
            home.save_tail(*id, file, body.end..len)?;
            file.truncate(body.end)?;
        }
        self.repairs = home.unrecorded_tails(*id)?;
        self.unrecorded = self.repairs.len();
        if body.end < len || self.unrecorded > 0 {
            // Otherwise a power cut could mix the old tail's lines with the new ones.
            file.flush(Flush::Cut)?;
        }
        let mut last = Vec::new();
        file.read(body.end - 1..body.end, &mut last)?;
        if last != b"\n" {
            self.write(b"\n")?;
        }
        Ok(())
    }

    /// Blobs are found, and cleared away, by the name of their log or draft. If a power cut took
    /// that name and left them, nothing would ever delete them.
    fn prepare_blobs(&mut self) -> Result<()> {
        let Reader { home, id, .. } = &self.log;
        if !self.has_blob_folder {
            if self.stage == Stage::Draft {
                home.flush_folder(&home.drafts(), Flush::Anchor)?;
            }
            if self.stage != Stage::Durable {
                // It names the log, or the folder of drafts.
                home.flush_folder(&home.sessions, Flush::Anchor)?;
            }
            home.prepare_blobs(*id)?;
            self.has_blob_folder = true;
        }
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.log.file.write(bytes, self.log.body.end)?;
        self.log.body.end += bytes.len() as u64;
        Ok(())
    }

    fn seal(&mut self, seq: Seq) -> Result<()> {
        let mut bytes = Vec::new();
        line::push(&mut bytes, &Seal { seq, aside: false });
        self.write(&bytes)
    }

    /// Runs `work`, after whose failure nobody knows what the disk holds.
    fn or_stop<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.stopped {
            return Err(StorageError::Stopped);
        }
        let done = work(self);
        self.stopped = done.is_err();
        done
    }

    /// Writing on to a log that has lost its name would leave what follows unrecorded.
    fn check_unmoved(&self) -> Result<()> {
        let Reader { home, file, body, .. } = &self.log;
        let cause = match home.stat(&file.path)? {
            Some(now) if (now.identity, now.len) == (self.identity, body.end) => return Ok(()),
            Some(_) => io::Error::other("another program has changed or replaced the log"),
            None => io::Error::new(io::ErrorKind::NotFound, "the log was moved or removed"),
        };
        Err(cause).at("write", &file.path)
    }

    /// Gives the flushed file at the draft's path the log's name.
    fn publish(&mut self, names: Option<Names>) -> Result<()> {
        let Reader { home, id, file, .. } = &mut self.log;
        let names = names.map_or_else(|| Names::lock(home), Ok)?;
        home.rename(&home.draft(*id), &home.log(*id))?;
        file.path = home.log(*id);
        self.stage = Stage::Named;
        names.release();
        home.flush_folder(&home.sessions, Flush::Placed)?;
        self.stage = Stage::Durable;
        Ok(())
    }

    fn flush(&mut self, names: Option<Names>) -> Result<()> {
        if self.stage == Stage::Draft {
            self.log.file.flush(Flush::Draft)?;
            return self.publish(names);
        }
        self.log.file.flush(Flush::Commit)?;
        if self.stage == Stage::Named {
            self.log.home.flush_folder(&self.log.home.sessions, Flush::Adopted)?;
            self.stage = Stage::Durable;
        }
        if self.unrecorded == 1 {
            self.log.home.mark_tails_recorded(self.log.id);
        }
        self.unrecorded = self.unrecorded.saturating_sub(1);
        Ok(())
    }

    /// Puts a compacted log of the current version in this one's place.
    fn rewrite(&mut self) -> Result<()> {
        self.check_unmoved()?;
        let home = self.log.home.clone();
        let id = self.log.id;
        let placed = rewrite::aside(&self.log).and_then(|(file, body, checkpoint)| {
            self.identity = file.stat()?.identity;
            self.log.file = file;
            self.log.body = body;
            self.checkpoint = checkpoint;
            self.publish(None)
        });
        if let Err(error) = placed {
            let _ = home.remove_file(&home.draft(id));
            return Err(error);
        }
        self.seal(self.log.head.seq)
    }
}

impl Storage for Writer {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<()> {
        if self.stopped {
            return Err(StorageError::Stopped);
        }
        self.log.head.admit(commit)?;
        let mut head = self.log.head.clone();
        head.apply(commit);
        let mut bytes = Vec::new();
        line::push(&mut bytes, commit);
        if bytes.len() as u64 > LINE_BYTES_MAX {
            let cause = format!("a commit may take at most {} MiB", LINE_BYTES_MAX >> 20);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause))
                .at("write", &self.log.file.path);
        }

        let is_draft = self.stage == Stage::Draft;
        let name = head.name();
        // A name that a power cut gave back might be another session's by then.
        let renames = !is_draft && name != self.log.head.name();
        let flushes = renames || durability == Durability::Flushed;
        let home = self.log.home.clone();
        let claim = name.filter(|_| renames || is_draft && flushes);
        let names = match claim.map(|name| Names::claim(&home, &name, self.log.id)).transpose() {
            Err(taken @ StorageError::NameTaken(_)) => return Err(taken),
            claimed => self.or_stop(|_| claimed)?,
        };

        self.or_stop(|writer| {
            writer.check_unmoved()?;
            let start = writer.log.body.end;
            let last = writer.checkpoint.clone();
            let end = start + bytes.len() as u64;
            let due = home.tuning.checkpoint_bytes.max(CHECKPOINT_SHARE * (last.end - last.start));
            if end - last.end >= due {
                line::push_checkpoint(&mut bytes, &head);
                writer.checkpoint = end..start + bytes.len() as u64;
            }
            if is_draft && flushes {
                line::push(&mut bytes, &Seal { seq: head.seq, aside: true });
            }
            let mut written = writer.write(&bytes);
            if flushes {
                written = written.and_then(|()| writer.flush(names));
                written = written.and_then(|()| writer.seal(head.seq));
            }
            match written {
                Ok(()) => writer.log.head = head,
                Err(_) => writer.log.body.end = start,
            }
            written
        })
    }

    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest> {
        self.or_stop(|writer| {
            writer.prepare_blobs()?;
            writer.log.home.put_blob(writer.log.id, bytes)
        })
    }

    fn compact(&mut self) -> Result<()> {
        self.or_stop(|writer| if writer.stage == Stage::Draft { Ok(()) } else { writer.rewrite() })
    }

    fn repairs(&self) -> &[Repair] {
        &self.repairs
    }
}

impl Record for Writer {
    fn head(&self) -> &Head {
        &self.log.head
    }

    fn entries(&self, from: Seq, direction: Direction, limit: Limit) -> Result<Vec<Entry>> {
        self.log.entries(from, direction, limit)
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>> {
        self.log.blob(digest)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(lock) = self.lock.take().filter(|_| self.stage == Stage::Draft) {
            // What cannot be discarded now is left to the next sweep.
            let _ = self.log.home.discard(self.log.id);
            let _ = lock.remove_file(&self.log.home.lock_file(self.log.id));
        }
    }
}
