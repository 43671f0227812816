//! Removing sessions, and clearing away what dead processes left unfinished.
//!
//! A log that is being removed becomes a draft again. Its name among the drafts goes last, so if
//! the process dies, whoever next sweeps the drafts finishes the work.

use std::sync::Arc;

use tole_core::{Removal, SessionId, StorageError};

use crate::{
    catalogue,
    disk::{DiskLock, Flush, LockWait},
    home::{Home, IoContext, Result, or_absent, unless_full},
    names::Names,
    reader::Reader,
};

impl Home {
    /// Locks a session that exists, and creates nothing for one that does not.
    pub(crate) fn lock_existing(&self, id: SessionId) -> Result<Box<dyn DiskLock>> {
        self.stat(&self.log(id))?.ok_or_else(|| StorageError::NotFound(id.to_string()))?;
        self.prepare()?;
        self.lock(id, LockWait::Brief)
    }

    pub(crate) fn remove(self: &Arc<Self>, removal: &Removal) -> Result<()> {
        let id = removal.id;
        if self.stat(&self.log(id))?.is_none() && self.stat(&self.draft(id))?.is_some() {
            // This finishes an interrupted removal, unless the draft is a live writer's.
            if let Ok(lock) = self.lock(id, LockWait::Brief)
                && self.clear(id)?
            {
                let _ = lock.remove_file(&self.lock_file(id));
            }
        }
        let lock = self.lock_existing(id)?;
        match (Reader::open(self, id), removal.hash) {
            (Ok(log), Some(seen)) if log.head.hash != seen => {
                return Err(StorageError::Changed(id));
            }
            (Err(StorageError::Damaged { .. }), Some(_)) => return Err(StorageError::Changed(id)),
            (Ok(_) | Err(StorageError::Damaged { .. }), _) => {}
            (Err(error), _) => return Err(error),
        }
        self.sweep(Some(id))?;
        let names = Names::lock_unless_full(self)?;
        // It comes first, so that no session goes without a trace.
        self.record_removal(removal)?;
        // A rename onto a second name of the same file would do nothing; the sweep has removed any.
        self.rename(&self.log(id), &self.draft(id))?;
        names.into_iter().for_each(Names::release);
        self.erase(id)?;
        lock.remove_file(&self.lock_file(id)).at("remove", &self.lock_file(id))
    }

    /// Clears away the drafts whose writers are dead, and any of `own`, whose lock the caller holds.
    pub(crate) fn sweep(self: &Arc<Self>, own: Option<SessionId>) -> Result<()> {
        for id in self.names(&self.drafts())?.iter().filter_map(|name| name.parse().ok()) {
            if Some(id) == own {
                self.clear(id)?;
            } else if let Ok(lock) = self.lock(id, LockWait::Never) {
                // Trouble with another session's remains must not stop this one.
                if self.clear(id).is_ok_and(|is_gone| is_gone) {
                    let _ = lock.remove_file(&self.lock_file(id));
                }
            }
        }
        Ok(())
    }

    /// Clears away a dead writer's draft, and returns whether the whole session went with it.
    fn clear(self: &Arc<Self>, id: SessionId) -> Result<bool> {
        if self.stat(&self.log(id))?.is_some() {
            return self.remove_file(&self.draft(id)).map(|()| false);
        }
        if self.stat(&self.draft(id))?.is_some() {
            self.erase(id)?;
        }
        Ok(true)
    }

    /// Deletes a draft that was never a session.
    pub(crate) fn discard(&self, id: SessionId) -> Result<()> {
        if self.stat(&self.blobs(id))?.is_some() {
            self.remove_blobs(id)?;
        }
        self.remove_file(&self.draft(id))
    }

    /// Deletes a draft that may have been a session, in an order that a power cut cannot upset.
    fn erase(self: &Arc<Self>, id: SessionId) -> Result<()> {
        self.flush_folder(&self.drafts(), Flush::Erase)?;
        self.flush_folder(&self.sessions, Flush::Erase)?;
        match Names::lock_unless_full(self)? {
            Some(names) => {
                // A claim that stays holds no text, and does no harm.
                unless_full(names.forget(id))?;
                catalogue::forget(self, id)?;
            }
            None => {
                let _lock = self.lock_index(LockWait::Forever)?;
                catalogue::forget(self, id)?;
            }
        }
        self.flush_folder(&self.index(), Flush::Erase)?;
        self.remove_blobs(id)?;
        self.remove_file(&self.draft(id))?;
        self.flush_folder(&self.drafts(), Flush::Erase)
    }

    /// Durably, because the draft's name that leads to them goes next.
    fn remove_blobs(&self, id: SessionId) -> Result<()> {
        let folder = self.blobs(id);
        or_absent(self.disk.remove_folder(&folder)).at("remove", &folder)?;
        self.flush_folder(&self.all_blobs(), Flush::Erase)
    }
}
