//! Erasing a session.

use tole_core::{Digest, SessionId, SessionInfo, StorageError, Store};

use super::{
    handle::Sessions,
    home::holds,
    intent::{Action, Intent, name_key},
    recovery::as_storage_error,
    remains::{self, Remainder},
};
use crate::error::Error;

/// What [`Sessions::erase`] could not take with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Erased {
    /// The places that still hold some of the session's text.
    pub remains: Vec<Remainder>,
}

impl Sessions {
    /// A session as a list shows it, also if it is damaged.
    pub fn describe(&self, id: SessionId) -> Result<SessionInfo, Error> {
        let store = self.holder(id)?;
        match store.read(id) {
            Ok(record) => Ok(SessionInfo::new(id, store.kind(), record.head())),
            Err(error @ StorageError::Damaged { .. }) => {
                Ok(SessionInfo::damaged(id, store.kind(), &error))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Erases a session for good: from every store, the index and the input history. What stays is
    /// a record of its id, the time and its head hash.
    ///
    /// `session` is what the person was shown; one that has been written to since is refused. Once
    /// the erasure has begun, the next use of the home finishes it if this process cannot.
    pub fn erase(&self, session: &SessionInfo) -> Result<Erased, Error> {
        let id = session.id;
        self.home.recover();
        let stores = self.home.reachable();
        let _lock = self.home.lock_session(id)?;
        self.home.finish_intents(id)?;
        let holder = tole_audit::current_copy(&stores, id);
        let holder = holder.ok_or_else(|| StorageError::NotFound(id.to_string()))?;
        let seen = session.damage.is_none().then_some(session.hash);
        check_unchanged(holder, id, seen)?;

        let mut remains = remains::find(&self.home, &stores, holder, id);
        let intent = |store: &&dyn Store| Intent {
            session: id,
            store: store.kind().into(),
            action: Action::Erase { name_key: name_key(session.name.as_deref()) },
        };
        let copies: Vec<_> = stores.iter().copied().filter(|store| holds(*store, id)).collect();
        let intents: Vec<_> = copies.iter().map(intent).collect();
        intents.iter().try_for_each(|intent| intent.record(&self.home.folder))?;
        let withdraw = || intents.iter().try_for_each(|intent| intent.withdraw(&self.home.folder));
        match self.home.erase_everywhere(&stores, id, seen) {
            Ok(()) => withdraw()?,
            // It was refused, as by a server that lets this role delete nothing.
            Err(error) if copies.iter().all(|store| holds(*store, id)) => {
                withdraw()?;
                return Err(error.into());
            }
            Err(error) if is_disk_full(&error) && !copies.iter().any(|store| holds(*store, id)) => {
                remains.push(Remainder::FreePages);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(Erased { remains })
    }

    /// If an erasure of the session with this name or id was interrupted, finishes it and returns the
    /// id. Call it before anything else, since any use of the home would finish it silently.
    pub fn finish_erasing(&self, wanted: &str) -> Result<Option<SessionId>, Error> {
        let by_name = Action::Erase { name_key: name_key(Some(wanted)) };
        let is_meant = |intent: &Intent| {
            let by_id = wanted.len() >= 4 && intent.session.to_string().contains(wanted);
            intent.action == by_name || by_id && matches!(intent.action, Action::Erase { .. })
        };
        let Some(intent) = Intent::all(&self.home.folder).into_iter().find(is_meant) else {
            return Ok(None);
        };
        // Another session may have taken the name since.
        let is_other = |store: &&dyn Store| {
            store.named(wanted).is_ok_and(|id| id.is_some_and(|id| id != intent.session))
        };
        if self.home.local().iter().any(is_other) {
            return Ok(None);
        }
        let _lock = self.home.lock_session(intent.session)?;
        self.home.finish_intents(intent.session)?;
        Ok(Some(intent.session))
    }
}

fn check_unchanged(store: &dyn Store, id: SessionId, seen: Option<Digest>) -> Result<(), Error> {
    let now = store.read(id).ok().map(|record| record.head().hash);
    if seen.is_some() && now != seen {
        return Err(StorageError::Changed(id).into());
    }
    Ok(())
}

fn is_disk_full(error: &tole_audit::Error) -> bool {
    matches!(
        as_storage_error(error),
        Some(StorageError::Io { cause, .. }) if tole_os::is_disk_full(cause)
    )
}
