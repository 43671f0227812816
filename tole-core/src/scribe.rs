use std::{collections::VecDeque, mem, time::SystemTime};

use crate::{
    Commit, Digest, Durability, Entry, EntryId, Error, Facts, Head, Outcome, Payload, Record,
    Secrets, Seq, SessionId, Storage, Store,
    machine::Input,
    payload::{Notice, TurnEnd, User},
    recordable::{self, check_name, check_payload_size},
    state::State,
    timestamp,
};

const BATCH_BYTES: usize = 32 << 10;
/// What an entry takes beside its payload, roughly.
const ENTRY_BYTES: usize = 250;

/// Writes a new session from history that already exists: for a fork, a move, an import or a
/// salvage. It runs nothing, and checks each entry as a live session would.
///
/// The session appears in its store, whole, at [`finish`](Self::finish), or not at all. An entry
/// that is refused changes nothing, so the caller may go on without it.
pub struct Scribe {
    storage: Box<dyn Storage>,
    state: State,
    batch: Vec<Entry>,
    batch_bytes: usize,
    /// Entries of a session that others can see go in one commit.
    batch_bytes_max: usize,
    secrets: Secrets,
    /// The messages that wait to steer the open turn.
    queued: VecDeque<User>,
}

impl Scribe {
    /// Starts the session `id` in `store`.
    pub fn new(store: &dyn Store, id: SessionId) -> Result<Self, Error> {
        Ok(Self::on(store.create(id)?, State::default(), BATCH_BYTES))
    }

    /// Adds to the session `id`, all at [`finish`](Self::finish) or nothing.
    pub fn append(store: &dyn Store, id: SessionId) -> Result<Self, Error> {
        let storage = store.open(id)?;
        let state = State::of(storage.head())?;
        Ok(Self::on(storage, state, usize::MAX))
    }

    fn on(storage: Box<dyn Storage>, state: State, batch_bytes_max: usize) -> Self {
        Self {
            storage,
            state,
            batch: Vec::new(),
            batch_bytes: 0,
            batch_bytes_max,
            secrets: Secrets::new(),
            queued: VecDeque::new(),
        }
    }

    /// The session as its store has it.
    pub fn record(&self) -> &dyn Record {
        &*self.storage
    }

    /// The seq of the last entry so far.
    pub fn seq(&self) -> Seq {
        self.state.seq
    }

    /// Keeps these secrets out of every new entry and blob. [`copy`](Self::copy) cannot change
    /// an entry, so it refuses one that holds any.
    #[must_use]
    pub fn secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// What holds after the entries so far.
    pub fn facts(&self) -> &Facts {
        &self.state.facts
    }

    /// Whether a turn is open. If none is, a reply needs [`Notice::Resumed`] before it.
    pub fn in_turn(&self) -> bool {
        self.state.op.ended.is_none()
    }

    /// Whether a host's call can follow: no turn is open, and every open call is running.
    pub fn takes_host_call(&self) -> bool {
        !self.in_turn() && self.state.pending.iter().all(|call| call.has_started())
    }

    /// Adds an entry as it is, seq and hash included, and returns its payload.
    pub fn copy(&mut self, entry: Entry) -> Result<Payload, Error> {
        entry.check_hash(&self.state.hash)?;
        check_payload_size(&entry.payload)?;
        if self.secrets.found_in(entry.payload.as_str()) {
            return Err(Error::HoldsSecret);
        }
        let payload = entry.read()?;
        self.state.apply(&entry, &payload)?;
        self.follow(&payload);
        self.push(entry)?;
        Ok(payload)
    }

    /// Adds a new entry, and returns its seq and id.
    pub fn write(
        &mut self,
        at: SystemTime,
        payload: impl Into<Payload>,
    ) -> Result<(Seq, EntryId), Error> {
        let id = EntryId::generate();
        Ok((self.rewrite(id, None, timestamp(at), payload.into())?, id))
    }

    /// Adds an entry that keeps its id and time but takes a new seq, which is returned, and a new
    /// hash. `parent` is for [`Notice::Rewound`] alone.
    pub fn rewrite(
        &mut self,
        id: EntryId,
        parent: Option<EntryId>,
        at: String,
        payload: Payload,
    ) -> Result<Seq, Error> {
        if let Payload::Notice(Notice::Begun { name: Some(name), .. }) = &payload {
            check_name(name)?;
        }
        let (payload, json) = recordable::entry(payload, &self.secrets)?;
        let input = Input { id, at, parent, payload, json };
        let entry = self.state.write(&input)?;
        self.follow(&input.payload);
        self.push(entry)?;
        Ok(self.state.seq)
    }

    /// Gives each open call a result that says it was interrupted, delivers the messages that
    /// waited to steer the open turn, and ends it.
    pub fn end_turn(&mut self, at: SystemTime, outcome: Outcome) -> Result<(), Error> {
        while let Some(pending) = self.state.pending.front() {
            self.write(at, pending.abandon())?;
        }
        if self.in_turn() {
            for message in mem::take(&mut self.queued) {
                self.write(at, message.into_steer())?;
            }
            let unreported = self.state.op.cautious;
            self.write(at, TurnEnd { unreported, ..TurnEnd::new(outcome, None) })?;
        }
        Ok(())
    }

    /// Adds a blob.
    pub fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, Error> {
        Ok(self.storage.put_blob(&recordable::blob(bytes, &self.secrets)?)?)
    }

    /// Makes the session durable and visible, claims its name, and returns its head.
    pub fn finish(mut self) -> Result<Head, Error> {
        let commit = self.state.commit(self.storage.head(), self.batch);
        self.storage.append(&commit, Durability::Flushed)?;
        Ok(self.storage.head().clone())
    }

    fn follow(&mut self, payload: &Payload) {
        if let Payload::Notice(Notice::Queued { message }) = payload {
            self.queued.push_back(message.clone());
        }
        self.queued.drain(..self.queued.len().saturating_sub(self.state.op.queued.len()));
    }

    /// The newest entry always stays behind, to carry the registers in the last commit.
    fn push(&mut self, entry: Entry) -> Result<(), Error> {
        if let Some(last) = self.batch.last().filter(|_| self.batch_bytes >= self.batch_bytes_max) {
            let prev_seq = self.storage.head().seq;
            let seq = last.seq;
            let commit =
                Commit { prev_seq, seq, entries: mem::take(&mut self.batch), ..Commit::default() };
            self.storage.append(&commit, Durability::Written)?;
            self.batch_bytes = 0;
        }
        self.batch_bytes += ENTRY_BYTES + entry.payload.as_str().len();
        self.batch.push(entry);
        Ok(())
    }
}
