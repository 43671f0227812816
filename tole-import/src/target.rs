//! Where sessions go, what they are called, and whether they are there already.

use std::{collections::HashSet, mem, time::SystemTime};

use sha2::{Digest as _, Sha256};
use tole_core::{
    Facts, Outcome, Record, Scribe, Secrets, SessionId, StorageError, Store,
    payload::{Notice, Origin},
};

use crate::{Error, Format, Imported, Report, earlier::Earlier, report::Skipped};

/// Makes a session's id from its content, which is how a second import finds the first.
#[derive(Default)]
pub(crate) struct Fingerprint {
    hash: Sha256,
    /// Made from the first record alone, so it stays the same while a log grows.
    first: Option<SessionId>,
}

impl Fingerprint {
    pub(crate) fn add(&mut self, record: &str) {
        self.hash.update(record);
        self.hash.update("\n");
        if self.first.is_none() {
            let hash = self.hash.clone().chain_update("and whatever follows");
            self.first = Some(Self { hash, first: None }.id());
        }
    }

    pub(crate) fn id(self) -> SessionId {
        let hash = self.hash.finalize();
        let uuid = uuid::Builder::from_custom_bytes(std::array::from_fn(|at| hash[at]));
        SessionId::from_u128(uuid.into_uuid().as_u128())
    }
}

/// The kind of store that holds a session, and the session.
type Found<'a> = (&'a str, Box<dyn Record>);

pub(crate) struct Target<'a> {
    store: &'a dyn Store,
    others: Vec<&'a dyn Store>,
    name: Option<String>,
    /// The number in the last name that was given.
    named: u64,
    format: Format,
    sessions: Vec<Imported>,
    /// The logs that have gone another way than the session of their first record.
    pub(crate) diverged: Vec<SessionId>,
    /// What an earlier reading of the file has done.
    done: Vec<Imported>,
    /// The sessions that are not to come back.
    pub(crate) erased: HashSet<SessionId>,
    pub(crate) skipped: Skipped,
    pub(crate) secrets: Secrets,
}

impl<'a> Target<'a> {
    pub(crate) fn new(
        store: &'a dyn Store,
        others: Vec<&'a dyn Store>,
        name: Option<String>,
        format: Format,
        secrets: Secrets,
    ) -> Self {
        let skipped = Skipped::new(secrets.clone());
        Self {
            store,
            others,
            name,
            named: 0,
            format,
            sessions: Vec::new(),
            diverged: Vec::new(),
            done: Vec::new(),
            erased: HashSet::new(),
            skipped,
            secrets,
        }
    }

    /// For a second reading, if this one found logs that need a session of their own.
    pub(crate) fn again(&mut self) -> Option<Self> {
        let again = Self::new(
            self.store,
            self.others.clone(),
            self.name.clone(),
            self.format,
            self.secrets.clone(),
        );
        (!self.diverged.is_empty()).then(|| Self {
            diverged: mem::take(&mut self.diverged),
            done: mem::take(&mut self.sessions),
            erased: mem::take(&mut self.erased),
            ..again
        })
    }

    /// Starts the session of a log that may grow, or goes on with it.
    pub(crate) fn begin_log(&mut self, fingerprint: Fingerprint) -> Result<Option<Draft>, Error> {
        let first = fingerprint.first;
        let whole = fingerprint.id();
        let has_own_session = self.diverged.contains(&whole) || self.find(whole)?.is_some();
        let Some(id) = first.filter(|_| !has_own_session) else { return self.begin(whole) };
        let holder = self.stores().find(|store| store.read(id).is_ok());
        let Some(store) = holder else { return self.begin(id) };
        let scribe = Scribe::append(store, id)?.secrets(self.secrets.clone());
        let growth =
            Growth { earlier: Earlier::read(scribe.record())?, whole, store: store.kind().into() };
        Ok(Some(Draft { scribe, id, name: None, title: None, growth: Some(growth) }))
    }

    fn stores(&self) -> impl Iterator<Item = &'a dyn Store> {
        [self.store].into_iter().chain(self.others.iter().copied())
    }

    pub(crate) fn find(&self, id: SessionId) -> Result<Option<Found<'a>>, Error> {
        for store in self.stores() {
            match store.read(id) {
                Err(StorageError::NotFound(_)) => {}
                found => return Ok(Some((store.kind(), found?))),
            }
        }
        Ok(None)
    }

    /// Starts the session `id`, or reports it and gives `None` if it exists.
    pub(crate) fn begin(&mut self, id: SessionId) -> Result<Option<Draft>, Error> {
        if let Some((store, record)) = self.find(id)? {
            let Facts { name, title, .. } = Facts::of(record.head())?;
            let store = store.to_owned();
            self.sessions.push(Imported { id, name, title, store, entries: 0, is_new: false });
            return Ok(None);
        }
        if self.erased.contains(&id) {
            self.skipped.add("sessions that were erased here");
            return Ok(None);
        }
        let scribe = Scribe::new(self.store, id)?.secrets(self.secrets.clone());
        Ok(Some(Draft { scribe, id, name: None, title: None, growth: None }))
    }

    fn is_taken(&self, name: &str) -> Result<bool, Error> {
        for store in self.stores() {
            if store.named(name)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The caller's name, or failing that the one that the file gives, if it is free.
    fn choose_name(&mut self, in_file: Option<String>) -> Result<Option<String>, Error> {
        let name = match (self.name.clone(), in_file) {
            (Some(name), _) => name,
            (None, Some(name)) if self.is_taken(&name)? => {
                self.skipped.add("the name, which another session has");
                return Ok(None);
            }
            (None, in_file) => return Ok(in_file),
        };
        if self.sessions.is_empty() {
            if self.is_taken(&name)? {
                return Err(StorageError::NameTaken(name).into());
            }
            return Ok(Some(name));
        }
        loop {
            self.named = self.named.max(1) + 1;
            let numbered = format!("{name}-{}", self.named);
            if !self.is_taken(&numbered)? {
                return Ok(Some(numbered));
            }
        }
    }

    /// Leaves the session idle, with nothing of the file's in force, and makes it visible.
    /// `inherited_gaps` is how many seqs of the draft hold no entry.
    pub(crate) fn finish(
        &mut self,
        draft: Draft,
        at: SystemTime,
        inherited_gaps: u64,
    ) -> Result<(), Error> {
        let Draft { mut scribe, id, name, title, growth } = draft;
        if let Some(Growth { store, .. }) = growth {
            let Facts { name, title, .. } = scribe.facts().clone();
            let before = scribe.record().head().seq;
            if scribe.seq() > before {
                scribe.end_turn(at, Outcome::Cancelled)?;
            }
            let entries = scribe.seq() - before;
            if entries > 0 {
                scribe.finish()?;
            }
            self.sessions.push(Imported { id, name, title, store, entries, is_new: false });
            return Ok(());
        }
        let name = self.choose_name(name.map(|name| self.secrets.redact(&name).into_owned()))?;
        scribe.end_turn(at, Outcome::Cancelled)?;
        let (seq, _) = scribe.write(at, begun(self.format, name.clone(), title))?;
        let title = scribe.facts().title.clone();
        scribe.finish()?;
        let store = self.store.kind().to_owned();
        let entries = seq - inherited_gaps;
        self.sessions.push(Imported { id, name, title, store, entries, is_new: true });
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sessions.is_empty()
    }

    pub(crate) fn into_report(mut self) -> Result<Report, Error> {
        for done in self.done {
            self.sessions
                .iter_mut()
                .filter(|own| own.id == done.id)
                .for_each(|own| own.clone_from(&done));
        }
        let Skipped { all: skipped, lost, .. } = self.skipped;
        if self.sessions.is_empty() {
            return Err(Error::Empty { skipped });
        }
        Ok(Report { format: self.format, sessions: self.sessions, skipped, lost })
    }
}

/// A session that nobody can see yet.
pub(crate) struct Draft {
    pub(crate) scribe: Scribe,
    pub(crate) name: Option<String>,
    pub(crate) title: Option<String>,
    /// Set if the session exists, and the log may add to it.
    pub(crate) growth: Option<Growth>,
    id: SessionId,
}

pub(crate) struct Growth {
    pub(crate) earlier: Earlier,
    /// The id that the log's own session would have.
    pub(crate) whole: SessionId,
    store: String,
}

pub(crate) fn begun(format: Format, name: Option<String>, title: Option<String>) -> Notice {
    let source = Some(format.to_string());
    Notice::Begun {
        origin: Origin::Import,
        source,
        name,
        title,
        workspace: None,
        model: None,
        host: None,
        version: None,
    }
}
