//! Bringing one file of the index up to date, reading only what was added since.

use std::collections::HashMap;

use rusqlite::Connection;
use tole_core::{
    Direction, Entries, Entry, Finding, Head, Limit, Record, Seq, SessionId, SessionInfo,
    StorageError, Store,
};

use super::{Index, IndexEvent, file::Failure};
use crate::timeline::try_scan;

/// An interrupted first build keeps what it had committed.
const ENTRIES_PER_COMMIT: u64 = 50_000;

/// What a file keeps of each session.
pub(super) trait Mirror {
    fn clear(db: &Connection, session: &Target) -> rusqlite::Result<()>;

    fn add(db: &Connection, session: &Target, entry: &Entry) -> rusqlite::Result<()>;

    /// Follows the last `add`.
    fn close(_: &Connection, _: &SessionInfo, _: Option<&Head>) -> rusqlite::Result<()> {
        Ok(())
    }
}

/// The two ways in which rows name a session.
pub(super) struct Target {
    pub(super) key: i64,
    pub(super) id: String,
}

#[derive(Clone, Copy)]
struct Cursor {
    key: i64,
    seq: Seq,
    hash: Option<[u8; 32]>,
}

pub(super) fn session_id(bytes: [u8; 16]) -> SessionId {
    SessionId::from_u128(u128::from_be_bytes(bytes))
}

fn cursors(db: &Connection) -> rusqlite::Result<HashMap<SessionId, Cursor>> {
    let read = |row: &rusqlite::Row<'_>| {
        let seq = row.get::<_, i64>(2)?.cast_unsigned();
        Ok((session_id(row.get(1)?), Cursor { key: row.get(0)?, seq, hash: row.get(3)? }))
    };
    db.prepare("SELECT key, id, seq, hash FROM cursors")?.query_map([], read)?.collect()
}

impl Index {
    /// Makes `db` hold exactly `sessions`, which come newest first. Returns whether it changed.
    pub(super) fn refresh<M: Mirror>(
        &self,
        db: &Connection,
        sessions: &[SessionInfo],
    ) -> Result<bool, Failure> {
        let mut vanished = cursors(db)?;
        let mut behind = Vec::new();
        // Oldest first, so that a higher rowid means a newer entry as far as that is possible.
        for info in sessions.iter().rev() {
            let cursor = vanished.remove(&info.id);
            if cursor.and_then(|cursor| cursor.hash) != Some(*info.hash.as_bytes()) {
                behind.push((info, cursor));
            }
        }
        if behind.is_empty() && vanished.is_empty() {
            return Ok(false);
        }
        let due = |(info, cursor): &(&SessionInfo, Option<Cursor>)| {
            info.seq.saturating_sub(cursor.map_or(0, |cursor| cursor.seq))
        };
        let entries = behind.iter().map(due).fold(0, u64::saturating_add);
        (self.on_event)(IndexEvent::Reading { entries });

        db.execute_batch("BEGIN IMMEDIATE")?;
        for (id, Cursor { key, .. }) in vanished {
            M::clear(db, &Target { key, id: id.to_string() })?;
            db.execute("DELETE FROM cursors WHERE key = ?1", [key])?;
        }
        let mut uncommitted = 0;
        for session @ (info, cursor) in behind {
            let Some(store) = self.store(&info.store) else { continue };
            self.catch_up::<M>(db, store, info, cursor)?;
            uncommitted = due(&session).saturating_add(uncommitted);
            if uncommitted >= ENTRIES_PER_COMMIT {
                db.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
                uncommitted = 0;
            }
        }
        db.execute_batch("COMMIT")?;
        Ok(true)
    }

    fn catch_up<M: Mirror>(
        &self,
        db: &Connection,
        store: &dyn Store,
        info: &SessionInfo,
        cursor: Option<Cursor>,
    ) -> Result<(), Failure> {
        let key = match cursor {
            Some(cursor) => cursor.key,
            None => db
                .prepare_cached("INSERT INTO cursors (id, seq) VALUES (?1, 0)")?
                .insert([info.id.as_u128().to_be_bytes()])?,
        };
        let target = Target { key, id: info.id.to_string() };
        let record = store.read(info.id).ok();
        let kept = cursor.filter(|cursor| record.as_deref().is_some_and(|r| holds(r, cursor)));
        if cursor.is_some() && kept.is_none() {
            M::clear(db, &target)?;
        }
        let (mut seq, mut hash) = kept.map_or((0, None), |cursor| (cursor.seq, cursor.hash));
        let from = seq.saturating_add(1);
        let mut add = |entry: Entry| {
            if self.cancel.is_cancelled() {
                return Err(Failure::Cancelled);
            }
            if entry.seq > seq && i64::try_from(entry.seq).is_ok() {
                (seq, hash) = (entry.seq, Some(*entry.hash.as_bytes()));
                M::add(db, &target, &entry)?;
            }
            Ok(())
        };

        let mut whole = record.is_some();
        for entry in record.iter().flat_map(|r| Entries::new(&**r, from, Direction::Forward)) {
            match entry {
                Ok(entry) => add(entry)?,
                Err(_) => whole = false,
            }
        }
        if !whole {
            self.read_past_damage(store, info.id, &mut add)?;
        }
        let head = record.as_deref().map(Record::head);
        let now = head.map(|head| SessionInfo::new(info.id, &info.store, head));
        M::close(db, now.as_ref().unwrap_or(info), head)?;
        // A damaged session gets no cursor, so its warning recurs and a restored copy is noticed.
        db.prepare_cached("UPDATE cursors SET seq = ?2, hash = ?3 WHERE key = ?1")?.execute((
            key,
            seq.cast_signed(),
            hash.filter(|_| whole),
        ))?;
        Ok(())
    }

    fn read_past_damage(
        &self,
        store: &dyn Store,
        id: SessionId,
        add: &mut dyn FnMut(Entry) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut damage = None;
        let scanned = try_scan(store, id, |finding| match finding {
            Finding::Entry(entry) => add(entry),
            Finding::Damage { place, cause } => {
                damage.get_or_insert(StorageError::Damaged { place, cause });
                Ok(())
            }
            _ => Ok(()),
        });
        let failure = match scanned {
            Ok(added) => added.map(|()| None)?,
            Err(error) => Some(error),
        };
        match damage.or(failure).or_else(|| store.read(id).err()) {
            // It was removed or moved since it was listed.
            None | Some(StorageError::NotFound(_)) => {}
            Some(cause) => self.warn(format!("a part of session {id} is left out: {cause}")),
        }
        Ok(())
    }
}

/// Whether the entry at which the last read stopped is still there, unchanged.
fn holds(record: &dyn Record, cursor: &Cursor) -> bool {
    let limit = Limit { count: 1, bytes: 1 };
    let page = record.entries(cursor.seq, Direction::Backward, limit).unwrap_or_default();
    page.first().is_some_and(|entry| Some(*entry.hash.as_bytes()) == cursor.hash)
}
