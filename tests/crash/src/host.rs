//! What one process does with a store: random work, or the recovery after a crash.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;
use tole_core::{
    Error, Outcome, Prompt, Removal, Schema, Session, SessionId, Status, StorageError, Store,
};

use crate::{
    Violation,
    actors::{self, Person},
    check::{self, require},
    ledger::Fate,
    locked,
    spy::Spy,
};

pub(crate) struct Host {
    pub(crate) store: Spy,
    pub(crate) rng: Rng,
}

/// Why a process stopped early.
enum Stop {
    Error(Error),
    Violation(Violation),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Host {
    /// Does one or two things that a person might.
    pub(crate) fn work(&mut self) -> Result<(), Violation> {
        self.conclude(|host| {
            for _ in 0..host.rng.u8(1..=2) {
                let sessions = host.sessions()?;
                match (host.rng.choice(&sessions), host.rng.u8(..10)) {
                    (Some(&id), 0) => host.remove(id)?,
                    (Some(&id), 2..) => host.reopen(id)?,
                    _ => host.begin()?,
                }
            }
            Ok(())
        })
    }

    /// Finishes every turn, and checks the sessions before and after.
    pub(crate) fn recover(&mut self) -> Result<(), Violation> {
        self.conclude(|host| {
            let sessions = check::store(&host.store).map_err(Stop::Violation)?;
            for found in &sessions {
                if found.is_unfinished || found.is_torn || host.rng.u8(..8) == 0 {
                    host.finish(found)?;
                }
            }
            let mut gone = host.store.world.ledger().sessions.clone();
            gone.retain(|id, known| {
                known.fate != Fate::Removed && sessions.iter().all(|found| found.id != *id)
            });
            if !gone.is_empty() {
                // The next new session clears away a removal that was cut short, and a session
                // that a crash took before anybody was told of it.
                drop(host.store.store.create(SessionId::from_u128(u128::MAX))?);
                // SQLite erases after it has deleted, and only the removal itself does.
                if host.store.kind() == "jsonl" && !host.store.world.machine.has_failed() {
                    let erased = gone.keys().try_for_each(|id| check::erased(&host.store, *id));
                    erased.map_err(Stop::Violation)?;
                }
            }
            Ok(())
        })
    }

    fn conclude(&mut self, run: fn(&mut Self) -> Result<(), Stop>) -> Result<(), Violation> {
        let outcome = run(self);
        let world = &self.store.world;
        world.ledger().violation.take().map_or(Ok(()), Err)?;
        match outcome {
            Ok(()) => Ok(()),
            Err(Stop::Error(Error::Parked(_))) => {
                world.note("parked");
                Ok(())
            }
            Err(_) if !world.machine.is_alive() => Ok(()),
            Err(Stop::Error(Error::Storage(StorageError::Io { .. })))
                if world.machine.has_failed() =>
            {
                Ok(())
            }
            Err(Stop::Error(error)) => Err(format!("an error that no fault explains: {error}")),
            Err(Stop::Violation(violation)) => Err(violation),
        }
    }

    fn sessions(&self) -> Result<Vec<SessionId>, Stop> {
        let mut ids: Vec<_> = self.store.list()?.iter().map(|info| info.id).collect();
        ids.sort();
        Ok(ids)
    }

    fn open(&mut self, id: SessionId) -> Result<(Session, Arc<Person>), Stop> {
        let person = Arc::new(Person { session: id.into(), ..Person::default() });
        let builder = actors::builder(&self.store.world, &person, &mut self.rng);
        Ok((builder.open(&self.store, id)?, person))
    }

    fn name(&self) -> String {
        format!("name {}", self.store.world.ledger().next())
    }

    fn promise(&self, session: &Session) {
        self.store.world.witness(|ledger| {
            ledger.promise(session.id());
        });
    }

    fn begin(&mut self) -> Result<(), Stop> {
        let person = Arc::new(Person::default());
        let mut builder = actors::builder(&self.store.world, &person, &mut self.rng);
        if self.rng.bool() {
            builder = builder.name(self.name());
        }
        let is_draft = self.rng.u8(..3) > 0;
        let mut session =
            if is_draft { builder.draft(&self.store)? } else { builder.create(&self.store)? };
        if !is_draft {
            self.promise(&session);
        }
        person.session.get_or_init(|| session.id());
        self.say(&mut session, &person)
    }

    fn reopen(&mut self, id: SessionId) -> Result<(), Stop> {
        let (mut session, person) = self.open(id)?;
        if self.rng.u8(..3) > 0 {
            session.resume()?;
        }
        match self.rng.u8(..8) {
            0 | 1 => session.compact()?,
            2 => {
                session.rename(&self.name())?;
                self.promise(&session);
            }
            3 if session.summarize()? => self.store.world.note("summary"),
            _ => {}
        }
        if self.rng.u8(..4) > 0 { self.say(&mut session, &person) } else { Ok(()) }
    }

    fn say(&mut self, session: &mut Session, person: &Person) -> Result<(), Stop> {
        let sent = self.send(session, person);
        if matches!(sent, Err(Error::Storage(_))) {
            // A careless host tries again, and must get nowhere.
            let again = self.send(session, person);
            let is_stopped = matches!(again, Err(Error::Storage(StorageError::Stopped)));
            require(is_stopped || !self.store.world.machine.is_alive(), || {
                format!("the writer went on after a failure: {again:?}")
            })
            .map_err(Stop::Violation)?;
        }
        Ok(sent?)
    }

    fn send(&mut self, session: &mut Session, person: &Person) -> Result<(), Error> {
        if self.rng.u8(..3) == 0 {
            person.handles.get_or_init(|| (session.steering(), session.cancel_handle()));
        }
        let text = actors::message(&self.store.world, session.id(), &mut self.rng);
        locked(&person.message).clone_from(&text);
        let mut prompt = Prompt::new(&text);
        if self.rng.u8(..5) == 0 {
            prompt = prompt.attach_text("notes", format!("Notes on {text}"));
        }
        if self.rng.u8(..6) == 0 {
            prompt = Schema::new(json!({"type": "integer"})).iter().fold(prompt, Prompt::schema);
        }
        session.send(prompt).map(drop)
    }

    fn remove(&mut self, id: SessionId) -> Result<(), Stop> {
        let hash = Some(self.store.read(id)?.head().hash);
        self.store.world.witness(|ledger| ledger.session(id).fate = Fate::BeingRemoved);
        self.store.remove(&Removal { id, at: String::new(), hash, moved_to: None })?;
        self.store.world.witness(|ledger| ledger.session(id).fate = Fate::Removed);
        Ok(())
    }

    fn finish(&mut self, before: &check::Found) -> Result<(), Stop> {
        let (mut session, _) = self.open(before.id)?;
        let outcome = loop {
            match session.resume() {
                Err(Error::Parked(_)) => {}
                resumed => break resumed?.map_or(Outcome::Done, |turn| turn.outcome),
            }
        };
        let ended = (outcome, session.status());
        drop(session);
        let checked = check::session(&self.store, before.id).and_then(|after| {
            require(ended == (Outcome::Done, Status::Idle), || format!("it resumed to {ended:?}"))?;
            require(after.open_calls == 0, || "a call has no result".into())?;
            require(!after.is_torn, || "a torn tail is left after a writer".into())?;
            require(!before.is_torn || after.repairs > before.repairs, || {
                "a torn tail was cut off without a word".into()
            })
        });
        checked.map_err(Stop::Violation)
    }
}
