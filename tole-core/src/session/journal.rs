//! The one way from a session to its store, and what is kept in memory beside the record.

use std::{cmp::Reverse, collections::BTreeMap};

use serde_json::Value;

use crate::{
    Call, CallId, Clock, Digest, Durability, Entry, EntryId, Error, Json, Payload, Seq, Storage,
    StorageError,
    machine::{Input, step},
    payload::Notice,
    record::checked_entry,
    state::{Pending, State},
    timestamp,
    window::Window,
};

/// The largest payload or blob.
pub(super) const STORED_BYTES_MAX: usize = 64 << 20;
const REDACTED: &str = "[redacted]";
const SECRET_BYTES_MIN: usize = 8;
/// What people give a local server for a key. Hiding it would garble paths and source files.
const PLACEHOLDERS: [&str; 6] =
    ["anything", "lm-studio", "lmstudio", "not-needed", "password", "postgres"];

pub(crate) fn check_payload_size(json: &Json) -> Result<(), Error> {
    Error::check_size("entry", json.as_str().len(), STORED_BYTES_MAX)
}

/// Whether a tool's own data is small and flat enough to be a field of a payload.
pub(super) fn fits_in_payload(data: &Value) -> bool {
    let json = Json::of(&[data]);
    json.as_str().len() <= STORED_BYTES_MAX / 2 && json.parse::<Value>().is_ok()
}

pub(super) struct Journal {
    pub(super) storage: Box<dyn Storage>,
    pub(super) state: State,
    pub(super) clock: Box<dyn Clock>,
    pub(super) marks: BTreeMap<String, String>,
    secrets: Vec<String>,
    /// Loaded when it is first needed, and then kept in step with each commit.
    window: Option<Window>,
    /// The entry that asked for the open calls.
    batch: Option<Batch>,
}

struct Batch {
    seq: Seq,
    calls: Vec<Call>,
    cut_off: bool,
}

impl Batch {
    fn of(seq: Seq, payload: &Payload) -> Option<Self> {
        let (calls, cut_off) = match payload {
            Payload::Assistant(reply) => (reply.calls.clone(), reply.is_cut_off()),
            Payload::HostCall(host) => (host.calls.clone(), false),
            _ => return None,
        };
        Some(Self { seq, calls, cut_off })
    }
}

impl Journal {
    pub(super) fn new(
        storage: Box<dyn Storage>,
        clock: Box<dyn Clock>,
        mut secrets: Vec<String>,
    ) -> Result<Self, StorageError> {
        secrets.retain(|key| key.len() >= SECRET_BYTES_MIN && !PLACEHOLDERS.contains(&&**key));
        // One key may hold another, and must go whole.
        secrets.sort_by_key(|key| Reverse(key.len()));
        let state = State::of(storage.head())?;
        Ok(Self {
            storage,
            state,
            clock,
            secrets,
            marks: BTreeMap::new(),
            window: None,
            batch: None,
        })
    }

    /// Writes `payloads` in one commit, with a flush only if one of them needs it.
    pub(super) fn commit(&mut self, payloads: Vec<Payload>) -> Result<(), Error> {
        self.commit_as(payloads, None, Durability::Written)
    }

    /// Starts a new branch after `request`.
    pub(super) fn rewind(&mut self, request: &Entry) -> Result<(), Error> {
        self.window = None;
        let notice = Notice::Rewound { to: request.seq };
        self.commit_as(vec![notice.into()], Some(request.id), Durability::Flushed)
    }

    pub(super) fn commit_as(
        &mut self,
        payloads: Vec<Payload>,
        parent: Option<EntryId>,
        at_least: Durability,
    ) -> Result<(), Error> {
        let at = timestamp(self.clock.now());
        let mut inputs = Vec::new();
        for payload in payloads {
            let (payload, json) = self.without_secrets(payload);
            check_payload_size(&json)?;
            // An entry is there for good, so one that cannot be read would end the session.
            Payload::parse(payload.kind(), &json).map_err(|cause| Error::Unrecordable {
                kind: payload.kind().to_owned(),
                cause: cause.to_string(),
            })?;
            let id = EntryId::from_u128(self.clock.uuid());
            inputs.push(Input { id, at: at.clone(), parent, payload, json });
        }
        let next = step(&self.state, self.storage.head(), &inputs)?;
        self.storage.append(&next.commit, next.durability.max(at_least))?;
        self.state = next.state;
        for (entry, input) in next.commit.entries.iter().zip(inputs) {
            self.follow(entry, input.payload);
        }
        Ok(())
    }

    fn follow(&mut self, entry: &Entry, payload: Payload) {
        self.batch = Batch::of(entry.seq, &payload).or(self.batch.take());
        match &payload {
            Payload::ToolResult(result) => self.marks.extend(result.marks.clone()),
            Payload::Summary(_) => self.window = None,
            _ => {}
        }
        // The commit stands either way. If a blob cannot be read back, loading anew reports it.
        self.window.take_if(|window| window.push(&*self.storage, entry.id, payload).is_err());
    }

    pub(super) fn window(&mut self, capacity_tokens: u64) -> Result<&Window, StorageError> {
        let window = self.take_window(capacity_tokens)?;
        Ok(self.window.insert(window))
    }

    /// Lends the window out, so that failed attempts can be committed while a request borrows it.
    pub(super) fn take_window(&mut self, capacity_tokens: u64) -> Result<Window, StorageError> {
        match self.window.take().filter(|window| window.capacity_tokens == capacity_tokens) {
            Some(window) => Ok(window),
            None => Window::load(&*self.storage, capacity_tokens, &mut self.marks),
        }
    }

    pub(super) fn return_window(&mut self, window: Window) {
        self.window = Some(window);
    }

    /// An open call as it was recorded, and whether the output limit cut its reply off.
    pub(super) fn call(&mut self, pending: &Pending) -> Result<(Call, bool), StorageError> {
        if self.batch.as_ref().is_none_or(|batch| batch.seq != pending.seq) {
            self.batch =
                Batch::of(pending.seq, &checked_entry(&*self.storage, pending.seq)?.read()?);
        }
        let found = self.batch.as_ref().and_then(|batch| {
            let call = batch.calls.get(pending.position).filter(|call| call.id == pending.call)?;
            Some((call.clone(), batch.cut_off))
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
        Error::check_size("blob", bytes.len(), STORED_BYTES_MAX)?;
        Ok(self.storage.put_blob(bytes)?)
    }

    pub(super) fn redact(&self, mut text: String) -> String {
        for secret in &self.secrets {
            if text.contains(secret) {
                text = text.replace(secret, REDACTED);
            }
        }
        text
    }

    /// Whether a key may have stood in `text`, or in what it was copied from.
    pub(super) fn was_redacted(&self, text: &str) -> bool {
        !self.secrets.is_empty() && text.contains(REDACTED)
    }

    /// An entry can never be taken back, so keys are removed before it is written.
    pub(super) fn without_secrets(&self, payload: Payload) -> (Payload, Json) {
        let json = payload.to_json();
        let holds = |secret| json.as_str().contains(Json::of(secret).as_str().trim_matches('"'));
        let redacted = self.secrets.iter().any(holds).then(|| {
            let mut value = json.parse().ok()?;
            self.redact_strings(&mut value);
            let json = Json::of(&value);
            // This fails only if the "key" is one of the record's own words.
            Some((Payload::parse(payload.kind(), &json).ok()?, json))
        });
        redacted.flatten().unwrap_or((payload, json))
    }

    pub(super) fn redact_strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_strings(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.redact_strings(item)),
            _ => {}
        }
    }
}
