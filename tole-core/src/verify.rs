//! Checking a whole session against itself, in constant memory.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Entry, Finding, Head, Payload, Record, Seq, SessionId, StorageError, Store,
    payload::Notice, record::checked_entry, state::State,
};

/// What [`verify`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verification {
    /// How many entries are sound, counted from the start.
    pub entries: u64,
    /// The seq of the last of them.
    pub seq: Seq,
    /// Its hash: the head hash, if the session is sound.
    pub hash: Digest,
    /// The first thing that is wrong.
    pub fault: Option<Fault>,
    /// A write that a crash cut short. It harms nothing, and the next writer sets it aside.
    pub torn_tail: Option<Fault>,
}

impl Verification {
    /// Whether nothing is wrong.
    pub fn is_sound(&self) -> bool {
        self.fault.is_none()
    }
}

/// A place in a record, and what is wrong there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fault {
    /// Where.
    pub place: String,
    /// What.
    pub cause: String,
}

/// Checks a session's stored bytes, hash chain, parents and blobs, that each entry may follow
/// those before it (so no Destructive call started without a person's yes), and that the
/// registers agree with the entries.
///
/// The chain cannot show that its tail was cut or that all of it was rewritten. A head hash kept
/// elsewhere can: pass it as `known_head`, and it must be the hash of some entry.
pub fn verify(
    store: &dyn Store,
    id: SessionId,
    known_head: Option<Digest>,
) -> Result<Verification, StorageError> {
    let mut check =
        Check { store, id, known_head, state: State::default(), entries: 0, torn: None };
    let fault = match check.run() {
        Ok(()) => None,
        Err(StorageError::Damaged { place, cause }) => Some(Fault { place, cause }),
        Err(error) => return Err(error),
    };
    let Check { state, entries, torn, .. } = check;
    Ok(Verification { entries, seq: state.seq, hash: state.hash, fault, torn_tail: torn })
}

struct Check<'a> {
    store: &'a dyn Store,
    id: SessionId,
    /// Cleared once it has been seen.
    known_head: Option<Digest>,
    state: State,
    entries: u64,
    torn: Option<Fault>,
}

fn damaged(place: impl Into<String>, cause: impl Into<String>) -> StorageError {
    StorageError::Damaged { place: place.into(), cause: cause.into() }
}

impl Check<'_> {
    fn run(&mut self) -> Result<(), StorageError> {
        // If the head cannot be read, the scan is what names the first damaged place.
        let record = self.store.read(self.id);
        let mut outcome = Ok(());
        self.store.scan(self.id, &mut |finding| {
            match finding {
                // A writer may be adding entries beyond the head that was read.
                Finding::Entry(entry)
                    if record.as_ref().is_ok_and(|r| entry.seq > r.head().seq) =>
                {
                    let now = self.store.read(self.id);
                    if now.is_ok_and(|now| now.head().seq < entry.seq) {
                        outcome = Err(entry.damage("it lies beyond the session's head"));
                    }
                    return ControlFlow::Break(());
                }
                Finding::Entry(entry) => outcome = self.entry(&entry, record.as_deref().ok()),
                Finding::Damage { place, cause } => outcome = Err(damaged(place, cause)),
                Finding::TornTail { place, bytes } => {
                    let cause = format!("{bytes} bytes of a write that never finished");
                    self.torn = Some(Fault { place, cause });
                }
            }
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome?;
        self.head(record?.head())
    }

    fn entry(&mut self, entry: &Entry, record: Option<&dyn Record>) -> Result<(), StorageError> {
        entry.check_hash(&self.state.hash)?;
        let payload = entry.read()?;
        if let (Payload::Notice(Notice::Rewound { to }), Some(record)) = (&payload, record)
            && Some(checked_entry(record, *to)?.id) != entry.parent
        {
            return Err(entry.damage("its parent is not the entry that it rewinds to"));
        }
        for digest in payload.blobs() {
            match self.store.blob(self.id, &digest) {
                Ok(bytes) if Digest::of(&bytes) == digest => {}
                Ok(_) => return Err(entry.damage(format!("its blob {digest} was changed"))),
                Err(StorageError::MissingBlob(_)) if payload.may_lack_blobs() => {}
                Err(StorageError::MissingBlob(_)) => {
                    return Err(entry.damage(format!("its blob {digest} is gone")));
                }
                Err(error) => return Err(error),
            }
        }
        self.state.apply(entry, &payload).map_err(|error| entry.damage(error.to_string()))?;
        self.known_head.take_if(|known| *known == entry.hash);
        self.entries += 1;
        Ok(())
    }

    fn head(&self, head: &Head) -> Result<(), StorageError> {
        let end = format!("seq {}", self.state.seq);
        if head.hash != self.state.hash {
            return Err(damaged(end, "the entries after it are gone"));
        }
        let due = State::of(head)?.registers();
        let found = self.state.registers();
        if let Some(key) =
            due.keys().chain(found.keys()).find(|key| due.get(*key) != found.get(*key))
        {
            return Err(damaged(format!("register {key}"), "it does not agree with the entries"));
        }
        match self.known_head {
            Some(known) => Err(damaged(
                end,
                format!("no entry has the hash {known}: the tail was cut, or the chain rewritten"),
            )),
            None => Ok(()),
        }
    }
}
