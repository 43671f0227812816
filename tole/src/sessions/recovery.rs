//! Carrying out intents, for the process that recorded them and for the one that finds them.

use std::{io, sync::atomic::Ordering};

use tole_core::{Digest, SessionId, StorageError, Store};

use super::{
    home::{Home, io_error},
    intent::{Action, Intent},
};

type Result<T = ()> = std::result::Result<T, tole_audit::Error>;

impl Home {
    /// Finishes the moves and erasures of processes that died. Only the first call looks.
    pub(super) fn recover(&self) {
        if self.recovered.swap(true, Ordering::Relaxed) {
            return;
        }
        for intent in Intent::all(&self.folder) {
            if let Some(_lock) = self.lock_session_if_free(intent.session)
                && let Err(error) = self.finish_intents(intent.session)
            {
                let id = intent.session;
                self.warn(format!("the removal or move of session {id} is unfinished: {error}"));
            }
        }
        // The next use of the home tries again, and an erasure reports a failure.
        let _ = self.clear_drafts();
    }

    /// Half of a fork or an import holds text that no session has, and that no erasure would find.
    fn clear_drafts(&self) -> Result {
        #[cfg(feature = "jsonl")]
        self.logs.iter().try_for_each(|logs| logs.clear_drafts())?;
        Ok(())
    }

    /// The caller holds the session's lock, and may write to the session if this succeeds.
    pub(super) fn finish_intents(&self, id: SessionId) -> Result {
        let intents = Intent::all(&self.folder).into_iter().filter(|intent| intent.session == id);
        for intent in intents {
            let source = self.store_of_intent(&intent.store)?;
            match &intent.action {
                Action::Move { to } => self.finish_move(source, id, self.store_of_intent(to)?)?,
                Action::Erase { .. } => {
                    let mut stores = self.local();
                    stores.retain(|store| store.kind() != source.kind());
                    stores.push(source);
                    self.erase_everywhere(&stores, id, None)?;
                    self.warn(format!("an interrupted removal of session {id} is now finished"));
                }
            }
            intent.withdraw(&self.folder)?;
        }
        Ok(())
    }

    fn store_of_intent(&self, kind: &str) -> Result<&dyn Store> {
        self.store(kind).ok_or_else(|| {
            let action = "finish an interrupted move or removal".into();
            let cause = io::Error::other(format!("it needs the {kind} store"));
            StorageError::Io { action, cause }.into()
        })
    }

    /// A move whose copy never appeared has changed nothing, and is simply forgotten.
    fn finish_move(&self, source: &dyn Store, id: SessionId, target: &dyn Store) -> Result {
        let name = match target.read(id) {
            Err(StorageError::NotFound(_) | StorageError::Foreign { .. }) => return Ok(()),
            // Of two copies, the damaged one never counts.
            Err(StorageError::Damaged { .. }) => return Ok(()),
            copy => copy?.head().name(),
        };
        let _name = name.map(|name| self.lock_name(&name)).transpose()?;
        match tole_audit::move_session(source, id, target) {
            Ok(_) | Err(tole_audit::Error::Diverged(_)) => Ok(()),
            Err(error) => match as_storage_error(&error) {
                Some(StorageError::NotFound(_) | StorageError::Damaged { .. }) => Ok(()),
                _ => Err(error),
            },
        }
    }

    /// Removes what was derived from the session, and then the session. Repeating it is harmless.
    pub(super) fn erase_everywhere(
        &self,
        stores: &[&dyn Store],
        id: SessionId,
        seen: Option<Digest>,
    ) -> Result {
        self.erase_side_files(id)?;
        self.clear_drafts()?;
        let remove = || match tole_audit::remove(stores, id, seen) {
            Err(error) if matches!(as_storage_error(&error), Some(StorageError::NotFound(_))) => {
                Ok(())
            }
            removed => removed.map(drop),
        };
        // The session leaves the index before it leaves its store, and cannot be back in it since.
        let is_gone = |store: &&dyn Store| {
            matches!(store.read(id), Err(StorageError::NotFound(_) | StorageError::Foreign { .. }))
        };
        if !stores.iter().all(is_gone) { self.without_index(id, remove) } else { remove() }
    }

    fn erase_side_files(&self, id: SessionId) -> Result {
        let erased = tole_shell::Jobs::with_data_dir(&self.folder).erase(id);
        erased.map_err(|cause| io_error("erase the output of commands in", &self.folder, cause))?;
        let typed = self.input_history(id);
        if let Some(folder) = typed.parent().filter(|_| typed.exists()) {
            let removed = tole_os::remove_file(&typed).and_then(|()| tole_os::flush_dir(folder));
            removed.map_err(|cause| io_error("remove", &typed, cause))?;
        }
        let erased = tole_tools::Snapshots::new(&self.folder).erase(id);
        Ok(erased.map_err(|cause| io_error("erase the copies for undo in", &self.folder, cause))?)
    }

    #[cfg(feature = "sqlite")]
    fn without_index(&self, id: SessionId, remove: impl FnOnce() -> Result) -> Result {
        self.index().erase(id, remove)
    }

    /// A build with SQLite may have left one.
    #[cfg(not(feature = "sqlite"))]
    fn without_index(&self, _: SessionId, remove: impl FnOnce() -> Result) -> Result {
        let index = self.folder.join("index");
        if index.exists() {
            std::fs::remove_dir_all(&index).map_err(|cause| io_error("remove", &index, cause))?;
        }
        remove()
    }
}

pub(super) fn as_storage_error(error: &tole_audit::Error) -> Option<&StorageError> {
    match error {
        tole_audit::Error::Core(tole_core::Error::Storage(error)) => Some(error),
        _ => None,
    }
}
