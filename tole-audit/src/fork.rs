//! A new session that goes on from an entry of another.

use std::{collections::HashSet, time::SystemTime};

use tole_core::{
    Digest, Direction, Entries, Entry, Outcome, Payload, Record, Scribe, Seq, SessionId,
    StorageError, Store,
    payload::{Notice, Origin},
};

use crate::{Error, error::damaged, timeline::intact_blob};

/// Copies session `id` up to and including seq `at`, or all of it, into a new session of `target`,
/// and returns the new id. The source is only read.
///
/// The fork starts idle, in the workspace that was in force at that entry: open calls are closed
/// and never run, and no remembered rule carries over.
pub fn fork(
    source: &dyn Store,
    id: SessionId,
    at: Option<Seq>,
    name: Option<&str>,
    target: &dyn Store,
) -> Result<SessionId, Error> {
    let record = source.read(id)?;
    let fork = SessionId::generate();
    let mut copier = Copier::new(&*record, target, fork)?;
    let last = match Entries::new(&*record, record.head().seq, Direction::Backward).next() {
        Some(entry) => entry?.seq,
        None => 0,
    };
    let seq = at.unwrap_or(last);
    let mut reached = false;
    let mut answered = false;
    for entry in Entries::new(&*record, 0, Direction::Forward).take_while(|_| seq <= last) {
        let entry = entry?;
        if entry.seq > seq {
            break;
        }
        reached = entry.seq == seq;
        let payload = copier.copy(entry)?;
        answered = matches!(payload, Payload::Assistant(r) if r.calls.is_empty() && !r.interrupted);
        // What lies beyond may be damaged, and is not needed.
        if reached {
            break;
        }
    }
    if !reached {
        return Err(Error::NoSuchEntry { seq, last });
    }

    let mut scribe = copier.scribe;
    let now = SystemTime::now();
    scribe.end_turn(now, if answered { Outcome::Done } else { Outcome::Cancelled })?;
    let begun = Notice::Begun {
        origin: Origin::Fork,
        source: Some(id.to_string()),
        name: name.map(str::to_owned),
        title: None,
        workspace: scribe.facts().workspace.clone(),
        model: None,
        host: None,
        version: None,
    };
    scribe.write(now, begun)?;
    scribe.finish()?;
    Ok(fork)
}

/// Copies entries byte for byte, each with the blobs that it names.
pub(crate) struct Copier<'a> {
    record: &'a dyn Record,
    pub(crate) scribe: Scribe,
    blobs: HashSet<Digest>,
}

impl<'a> Copier<'a> {
    pub(crate) fn new(
        record: &'a dyn Record,
        target: &dyn Store,
        id: SessionId,
    ) -> Result<Self, Error> {
        Ok(Self { record, scribe: Scribe::new(target, id)?, blobs: HashSet::new() })
    }

    pub(crate) fn copy(&mut self, entry: Entry) -> Result<Payload, Error> {
        let seq = entry.seq;
        let payload = self.scribe.copy(entry).map_err(|error| match error {
            tole_core::Error::InvalidTransition(why) => damaged(seq, why.to_string()),
            error => error.into(),
        })?;
        // The scribe holds its newest entry back, so the blobs still precede its commit.
        for digest in payload.blobs() {
            if payload.may_lack_blobs()
                && matches!(self.record.blob(&digest), Err(StorageError::MissingBlob(_)))
            {
                continue;
            }
            if self.blobs.insert(digest) {
                self.scribe.put_blob(&intact_blob(self.record, seq, digest)?)?;
            }
        }
        Ok(payload)
    }
}
