//! Renaming, copying and moving sessions.

use tole_audit::Salvaged;
use tole_core::{Event, Head, Seq, Session, SessionId, StorageError, Store};

use super::{
    handle::Sessions,
    intent::{Action, Intent},
    kind::StoreKind,
};
use crate::{error::Error, schedule::standing::check_rename};

/// What [`Sessions::move_to`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Moved {
    /// The session's head in its new store, or `None` if it was there already.
    pub head: Option<Head>,
}

impl Sessions {
    /// Gives a session a name that no other has, in any store.
    pub fn rename(&self, id: SessionId, name: &str) -> Result<(), Error> {
        let mut session = self.open_idle(self.holder(id)?, id)?;
        check_rename(session.record())?;
        Ok(session.rename(name)?)
    }

    /// Frees the space of a session's superseded bookkeeping, and returns its head.
    pub fn compact(&self, id: SessionId) -> Result<Head, Error> {
        let mut session = self.open_idle(self.holder(id)?, id)?;
        session.compact()?;
        Ok(session.record().head().clone())
    }

    /// Starts a new session from the entries of `id` up to seq `at`, or from all of them. It goes to
    /// the chosen store, or else stays beside its source.
    pub fn fork(
        &self,
        id: SessionId,
        at: Option<Seq>,
        name: Option<&str>,
    ) -> Result<SessionId, Error> {
        let source = self.holder(id)?;
        Ok(tole_audit::fork(source, id, at, name, self.target_of_copy(source, id)?)?)
    }

    /// As [`fork`](Self::fork), from the copy in one store where several hold the session.
    pub fn fork_copy(
        &self,
        store: StoreKind,
        id: SessionId,
        at: Option<Seq>,
        name: Option<&str>,
    ) -> Result<SessionId, Error> {
        let source = self.own_store(store)?;
        Ok(tole_audit::fork(source, id, at, name, self.target_of_copy(source, id)?)?)
    }

    /// Copies what is sound in a damaged session into a new one, which goes where a fork would.
    pub fn salvage(&self, id: SessionId, name: Option<&str>) -> Result<Salvaged, Error> {
        let source = self.holder(id)?;
        Ok(tole_audit::salvage(source, id, name, self.target_of_copy(source, id)?)?)
    }

    /// Moves a session to another store, with its id and hashes. If a crash interrupts that after the
    /// copy has appeared, the next use of the home finishes it.
    pub fn move_to(&self, id: SessionId, to: StoreKind) -> Result<Moved, Error> {
        let target = self.own_store(to)?;
        // A server that is down stops the move before it has begun.
        target.named("")?;
        let _lock = self.home.lock_session(id)?;
        self.home.finish_intents(id)?;
        let mut head = None;
        for source in self.home.reachable().into_iter().filter(|s| s.kind() != target.kind()) {
            match source.read(id) {
                Err(StorageError::NotFound(_) | StorageError::Foreign { .. }) => {}
                _ => head = Some(self.move_copy(source, id, target)?),
            }
        }
        if head.is_none() {
            target.read(id)?;
        }
        Ok(Moved { head })
    }

    fn move_copy(
        &self,
        source: &dyn Store,
        id: SessionId,
        target: &dyn Store,
    ) -> Result<Head, Error> {
        // A session records the repair of a torn tail, which the move alone would not.
        let name = self.open_idle(source, id)?.facts().name.clone();
        // Whoever asks the stores in turn for this name could miss it in both.
        let _name = name.map(|name| self.home.lock_name(&name)).transpose()?;
        let action = Action::Move { to: target.kind().into() };
        let intent = Intent { session: id, store: source.kind().into(), action };
        intent.record(&self.home.folder)?;
        let moved = tole_audit::move_session(source, id, target);
        // An error that may have left a second copy is finished later, like a crash.
        let may_be_copied = || matches!(target.read(id), Ok(_) | Err(StorageError::Io { .. }));
        if moved.is_ok() || !may_be_copied() {
            intent.withdraw(&self.home.folder)?;
        }
        Ok(moved?)
    }

    pub(super) fn holder(&self, id: SessionId) -> Result<&dyn Store, Error> {
        Ok(self.find(&id.to_string())?.0)
    }

    /// The store itself, without the rules of the home.
    fn own_store(&self, kind: StoreKind) -> Result<&dyn Store, Error> {
        self.home.recover();
        let view = &**self.view(kind)?;
        Ok(self.home.store(view.kind()).unwrap_or(view))
    }

    fn target_of_copy(&self, source: &dyn Store, id: SessionId) -> Result<&dyn Store, Error> {
        if self.chosen.is_some() { self.for_new() } else { Ok(self.view_of(source.kind(), id)?.0) }
    }

    /// Opening a session to write may set a torn tail aside, which the person must be told.
    fn open_idle(&self, store: &dyn Store, id: SessionId) -> Result<Session, Error> {
        let home = self.home.clone();
        let warn = move |event: &Event| {
            if let Event::Warning { text } = event {
                home.warn(text.clone());
            }
        };
        Ok(Session::builder().on_event(warn).open(store, id)?)
    }
}
