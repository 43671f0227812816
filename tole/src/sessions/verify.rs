//! Checking the whole home: every session, the stores' own records, and the index.

use tole_audit::StaleCopy;
use tole_core::{Digest, SessionId, StorageError, Store, Verification, verify};

use super::{handle::Sessions, home::is_remote};
use crate::error::Error;

/// One result of [`Sessions::verify`] or [`Sessions::verify_all`].
#[derive(Debug)]
pub enum Check {
    /// A session was read from its start.
    Session {
        /// Its id.
        id: SessionId,
        /// The kind of its store.
        store: String,
        /// What was found.
        found: Verification,
    },
    /// A store, its list of removals, or one of its sessions could not be read.
    Unreadable {
        /// The session, if only that is concerned.
        id: Option<SessionId>,
        /// The kind of the store.
        store: String,
        /// Why.
        cause: String,
    },
    /// A session has a second copy that differs.
    StaleCopy(StaleCopy),
}

impl Check {
    /// Whether nothing is wrong.
    pub fn is_sound(&self) -> bool {
        matches!(self, Self::Session { found, .. } if found.is_sound())
    }
}

impl Sessions {
    /// Checks one session, and that its chain still holds `known_head`. The first result is the
    /// session's, and any others are its stale copies. An index that differs is built anew.
    pub fn verify(&self, id: SessionId, known_head: Option<Digest>) -> Result<Vec<Check>, Error> {
        let store = self.holder(id)?;
        let found = verify(store, id, known_head)?;
        let mut stores = self.home.all();
        stores.retain(|other| !is_remote(*other) || is_remote(store));
        let stale = tole_audit::stale_copies(&stores, id).into_iter().map(Check::StaleCopy);
        self.verify_index();
        let session = Check::Session { id, store: store.kind().into(), found };
        Ok([session].into_iter().chain(stale).collect())
    }

    /// Checks every copy of every session, and hands each result to `visit` as it comes. An index
    /// that differs from the record is built anew, with a warning.
    pub fn verify_all(&self, mut visit: impl FnMut(Check)) {
        self.home.recover();
        let stores = self.home.all();
        let unreadable = |id, store: &dyn Store, cause: StorageError| Check::Unreadable {
            id,
            store: store.kind().into(),
            cause: cause.to_string(),
        };
        let mut readable = Vec::new();
        for &store in &stores {
            let mut sessions = match store.list() {
                Ok(sessions) => sessions,
                Err(error) => {
                    visit(unreadable(None, store, error));
                    continue;
                }
            };
            readable.push(store);
            sessions.sort_by_key(|info| info.id);
            for id in sessions.into_iter().map(|info| info.id) {
                match verify(store, id, None) {
                    Ok(found) => visit(Check::Session { id, store: store.kind().into(), found }),
                    // It was moved or removed since it was listed.
                    Err(StorageError::NotFound(_)) => {}
                    Err(error) => visit(unreadable(Some(id), store, error)),
                }
            }
            if let Err(error) = store.removals() {
                visit(unreadable(None, store, error));
            }
        }
        tole_audit::list(&readable).stale.into_iter().map(Check::StaleCopy).for_each(&mut visit);
        for (kind, cause) in self.unavailable_stores() {
            visit(Check::Unreadable {
                id: None,
                store: kind.to_string(),
                cause: cause.to_string(),
            });
        }
        self.verify_index();
    }

    fn verify_index(&self) {
        #[cfg(feature = "sqlite")]
        match self.home.index().verify() {
            Ok(spoiled) => spoiled.into_iter().for_each(|name| {
                self.home.warn(format!("index/{name} differed from the record, and was rebuilt"));
            }),
            Err(error) => self.home.warn(error.to_string()),
        }
    }
}
