//! What the world outside the store has seen. No crash takes it back.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use tole_core::{CallId, Digest, Durability, Risk, SessionId};

use crate::{Tally, Violation, locked};

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    pub(crate) sessions: BTreeMap<SessionId, Known>,
    /// What the model meant to have done, and was done.
    pub(crate) intents: BTreeSet<String>,
    /// The calls whose results are in the record.
    pub(crate) finished: BTreeSet<CallId>,
    /// The source of times, ids and the numbers of messages.
    pub(crate) counter: u64,
    pub(crate) violation: Option<Violation>,
}

#[derive(Clone, Default)]
pub(crate) struct Known {
    /// The head hash that must survive a power cut.
    pub(crate) promised: Option<Digest>,
    /// The head hash that must survive a kill, once the session is no draft.
    pub(crate) written: Option<Digest>,
    pub(crate) messages: Vec<String>,
    pub(crate) turns_ended: usize,
    pub(crate) effects: Vec<(CallId, Risk)>,
    pub(crate) fate: Fate,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Fate {
    #[default]
    Kept,
    BeingRemoved,
    Removed,
}

impl Ledger {
    pub(crate) fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(crate) fn session(&mut self, id: SessionId) -> &mut Known {
        self.sessions.entry(id).or_default()
    }

    /// Somebody was told that all so far is safe, or has acted as if it were.
    pub(crate) fn promise(&mut self, id: SessionId) -> &mut Known {
        let known = self.session(id);
        known.promised = known.written;
        known
    }

    /// After a power cut or a failed flush, only what was promised still counts.
    pub(crate) fn forget_unflushed(&mut self) {
        self.sessions.values_mut().for_each(|known| known.written = known.promised);
        self.finished.clear();
    }

    pub(crate) fn accuse(&mut self, violation: Violation) {
        self.violation.get_or_insert(violation);
    }
}

/// The machine under a process, as far as the checks need it.
pub(crate) trait Machine: Send + Sync {
    /// A killed process runs on until its next step fails, but nothing that it does is seen.
    fn is_alive(&self) -> bool {
        true
    }

    /// Whether an error of the store's is to be expected.
    fn has_failed(&self) -> bool {
        false
    }

    /// The store has taken a commit, a blob or a removal.
    fn stored(&self, _: Durability) {}

    fn file_len(&self, path: &Path) -> Option<u64>;

    /// A file of the store's that holds `text`.
    fn holder(&self, text: &str) -> Option<String>;
}

/// All that the parts of one process share.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) ledger: Arc<Mutex<Ledger>>,
    pub(crate) tally: Arc<Mutex<Tally>>,
    pub(crate) machine: Arc<dyn Machine>,
}

impl World {
    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        locked(&self.ledger)
    }

    /// Records what the process did, unless it is dead.
    pub(crate) fn witness(&self, record: impl FnOnce(&mut Ledger)) {
        if self.machine.is_alive() {
            record(&mut self.ledger());
        }
    }

    pub(crate) fn note(&self, what: &str) {
        locked(&self.tally).note(what);
    }
}

/// Words that are in each message and blob of one session, and in no other.
pub(crate) fn secret(id: SessionId) -> String {
    format!("secret-{}", id.short())
}
