//! Taking a session out of the index, so that none of its text remains there.

use rusqlite::{Connection, OptionalExtension};
use tole_core::SessionId;

use super::{
    database::{self, SEARCH_FILE, SQL_FILE},
    handle::Index,
    refresh::{Mirror, Target},
    search::{self, Words},
    tables::{self, Tables},
};
use crate::error::Error;

impl Index {
    /// Takes session `id` out of the index, and then runs `remove` while no reader can put it back.
    pub fn erase<T>(
        &self,
        id: SessionId,
        remove: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        if tole_os::create_private_dir(&self.folder).is_err_and(|e| tole_os::is_disk_full(&e)) {
            // There is no index, and no room to build one.
            return remove();
        }
        let _lock = self.lock()?;
        self.purge_tables(Some(id))?;
        self.purge_words(Some(id))?;
        tole_os::flush_dir(&self.folder).map_err(|error| self.failed(error))?;
        remove()
    }

    /// Leaves nothing of session `id`, or of any that has left the file before.
    pub(super) fn purge_tables(&self, id: Option<SessionId>) -> Result<(), Error> {
        self.purge(SQL_FILE, &tables::schema(), |db| forget::<Tables>(db, id))
    }

    pub(super) fn purge_words(&self, id: Option<SessionId>) -> Result<(), Error> {
        self.purge(SEARCH_FILE, search::SCHEMA, |db| {
            forget::<Words>(db, id)?;
            // Until its segments are merged, a deleted row's words are only marked. If a merge of
            // all segments was under way, the first of these only finishes that.
            db.execute_batch(&"INSERT INTO words (words) VALUES ('optimize');".repeat(2))
        })
    }

    /// A file that cannot be written anew, as on a full disk, is deleted.
    fn purge(
        &self,
        name: &str,
        schema: &str,
        remove: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> Result<(), Error> {
        let path = self.folder.join(name);
        let purged = database::purge(&path, schema, remove);
        purged.or_else(|_| database::delete(&path)).map_err(|error| self.failed(error))
    }
}

fn forget<M: Mirror>(db: &Connection, id: Option<SessionId>) -> rusqlite::Result<()> {
    let Some(id) = id else { return Ok(()) };
    let delete = "DELETE FROM cursors WHERE id = ?1 RETURNING key";
    let key = db.query_row(delete, [id.as_u128().to_be_bytes()], |row| row.get(0)).optional()?;
    key.map_or(Ok(()), |key| M::clear(db, &Target { key, id: id.to_string(), record: None }))
}
