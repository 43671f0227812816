//! The one way from a session to its store, and what is kept in memory beside the record.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use crate::{
    Call, CallId, Clock, Digest, Durability, Entry, EntryId, Error, Payload, Prompt, Secrets, Seq,
    SessionId, Storage, StorageError,
    machine::{Input, step},
    payload::{Notice, TurnEnd},
    record::checked_entry,
    recordable,
    state::{Pending, State},
    timestamp,
    window::Window,
};

pub(super) struct Journal {
    pub(super) id: SessionId,
    pub(super) storage: Box<dyn Storage>,
    pub(super) state: State,
    pub(super) clock: Box<dyn Clock>,
    pub(super) marks: Arc<BTreeMap<String, String>>,
    pub(super) secrets: Secrets,
    /// Loaded when it is first needed, and then kept in step with each commit.
    window: Option<Window>,
    /// The entry that asked for the open calls.
    batch: Option<Batch>,
}

struct Batch {
    seq: Seq,
    calls: Vec<Call>,
    truncated: bool,
}

impl Batch {
    fn of(seq: Seq, payload: &Payload) -> Option<Self> {
        match payload {
            Payload::Assistant(reply) => {
                Some(Self { seq, calls: reply.calls.clone(), truncated: reply.is_truncated() })
            }
            Payload::HostCall(host) => {
                Some(Self { seq, calls: host.calls.clone(), truncated: false })
            }
            _ => None,
        }
    }
}

impl Journal {
    pub(super) fn new(
        id: SessionId,
        storage: Box<dyn Storage>,
        clock: Box<dyn Clock>,
        secrets: Secrets,
    ) -> Result<Self, StorageError> {
        let state = State::of(storage.head())?;
        let marks = Arc::default();
        Ok(Self { id, storage, state, clock, secrets, marks, window: None, batch: None })
    }

    pub(super) fn workspace(&self) -> &Path {
        Path::new(self.state.facts.workspace.as_deref().unwrap_or("."))
    }

    /// Writes `payloads` in one commit, with a flush only if one of them needs it.
    pub(super) fn commit(&mut self, payloads: Vec<Payload>) -> Result<(), Error> {
        self.commit_as(payloads, None, Durability::Written)
    }

    /// Starts a new branch after `request`, with `first` on it.
    pub(super) fn rewind(&mut self, request: &Entry, first: Option<Notice>) -> Result<(), Error> {
        self.window = None;
        let notices = [Notice::Rewound { to: request.seq }].into_iter().chain(first);
        self.commit_as(notices.map(Payload::from).collect(), Some(request.id), Durability::Flushed)
    }

    /// `parent` is that of the first entry, if it is not the tip.
    pub(super) fn commit_as(
        &mut self,
        payloads: Vec<Payload>,
        mut parent: Option<EntryId>,
        at_least: Durability,
    ) -> Result<(), Error> {
        let at = timestamp(self.clock.now());
        let mut inputs = Vec::new();
        for payload in payloads {
            let (payload, json) = recordable::entry(payload, &self.secrets)?;
            // An entry is there for good, so one that cannot be read would end the session.
            Payload::parse(payload.kind(), &json)
                .map_err(|cause| recordable::unrecordable(&payload, &cause))?;
            let id = EntryId::from_u128(self.clock.uuid());
            inputs.push(Input { id, at: at.clone(), parent: parent.take(), payload, json });
        }
        let transition = step(&self.state, &inputs)?;
        self.storage.append(&transition.commit, transition.durability.max(at_least))?;
        let commit = transition.apply_to(&mut self.state);
        for (entry, input) in commit.entries.iter().zip(inputs) {
            self.follow(entry, input.payload);
        }
        Ok(())
    }

    fn follow(&mut self, entry: &Entry, payload: Payload) {
        self.batch = Batch::of(entry.seq, &payload).or(self.batch.take());
        match &payload {
            Payload::ToolResult(result) if !result.marks.is_empty() => {
                Arc::make_mut(&mut self.marks).extend(result.marks.clone());
            }
            Payload::Summary(_) | Payload::TurnEnd(TurnEnd { refused: Some(_), .. }) => {
                self.window = None;
            }
            Payload::Notice(Notice::Resumed) => {
                self.window.take_if(|window| window.skipped_refused);
            }
            _ => {}
        }
        // The commit stands either way. If a blob cannot be read back, loading anew reports it.
        self.window.take_if(|window| window.push(&*self.storage, entry.id, payload).is_err());
    }

    pub(super) fn window(&mut self, capacity_tokens: u64) -> Result<&Window, StorageError> {
        let window = self.take_window(capacity_tokens)?;
        Ok(self.window.insert(window))
    }

    /// Lends the window out, so that entries which the model is not shown can be committed while a
    /// request borrows it.
    pub(super) fn take_window(&mut self, capacity_tokens: u64) -> Result<Window, StorageError> {
        match self.window.take().filter(|window| window.capacity_tokens == capacity_tokens) {
            Some(window) => Ok(window),
            None => Window::load(&*self.storage, capacity_tokens, Arc::make_mut(&mut self.marks)),
        }
    }

    pub(super) fn return_window(&mut self, window: Window) {
        self.window = Some(window);
    }

    /// The payload at `seq`, checked against its hash.
    pub(super) fn payload(&self, seq: Seq) -> Result<Payload, StorageError> {
        checked_entry(&*self.storage, seq)?.read()
    }

    /// An open call as it was recorded, and whether the output limit truncated its reply.
    pub(super) fn call(&mut self, pending: &Pending) -> Result<(Call, bool), StorageError> {
        if self.batch.as_ref().is_none_or(|batch| batch.seq != pending.seq) {
            self.batch = Batch::of(pending.seq, &self.payload(pending.seq)?);
        }
        let found = self.batch.as_ref().and_then(|batch| {
            let call = batch.calls.get(pending.position).filter(|call| call.id == pending.call)?;
            Some((call.clone(), batch.truncated))
        });
        found.ok_or_else(|| StorageError::Damaged {
            place: format!("register pending/{}", pending.call),
            cause: "no entry holds its call".into(),
        })
    }

    pub(super) fn call_id(&mut self) -> CallId {
        CallId::from_uuid(self.clock.uuid())
    }

    pub(super) fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest, Error> {
        Ok(self.storage.put_blob(&recordable::blob(bytes, &self.secrets)?)?)
    }

    /// Makes a message that arrived in mid-turn durable.
    pub(super) fn queue(&mut self, prompt: Prompt) -> Result<(), Error> {
        let message = prompt.store(|bytes| self.put_blob(bytes))?;
        self.commit(vec![Notice::Queued { message }.into()])
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.secrets.redact(text).into_owned()
    }
}
