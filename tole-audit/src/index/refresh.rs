//! Bringing one file of the index up to date, reading only what was added since.

use std::collections::HashMap;

use rusqlite::Connection;
use tole_core::{
    Digest, Direction, Entries, Entry, Finding, Head, Record, Seq, SessionId, SessionInfo,
    StorageError, Store,
};

use super::{
    database::FileError,
    handle::{Index, IndexEvent},
};
use crate::{copies::entry_at, timeline::try_scan};

/// How often the stores are listed again because a session moved under the reader.
pub(super) const LISTINGS_MAX: usize = 20;
pub(super) const KEPT_MOVING: &str = "sessions kept moving between stores while they were read";
const SHARED_KIND: &str = "postgres";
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

/// The two ways in which rows name a session, and its record if that can be read.
pub(super) struct Target<'a> {
    pub(super) key: i64,
    pub(super) id: String,
    pub(super) record: Option<&'a dyn Record>,
}

#[derive(Clone)]
pub(super) struct Cursor {
    key: i64,
    store: String,
    seq: Seq,
    pub(super) hash: Option<[u8; 32]>,
}

/// What bringing a file up to date came to.
#[derive(Default)]
pub(super) struct Refreshed {
    pub(super) changed: bool,
    /// A session was moved or removed after it was listed, so the list is out of date.
    pub(super) outrun: bool,
    /// A session has left a store that others share, so it may have been erased from elsewhere.
    pub(super) needs_purge: bool,
    /// The damage that kept entries out.
    pub(super) missing: Vec<String>,
}

pub(super) fn session_id(bytes: [u8; 16]) -> SessionId {
    SessionId::from_u128(u128::from_be_bytes(bytes))
}

pub(super) fn cursors(db: &Connection) -> rusqlite::Result<HashMap<SessionId, Cursor>> {
    let read = |row: &rusqlite::Row<'_>| {
        let seq = row.get::<_, i64>(2)?.cast_unsigned();
        Ok((
            session_id(row.get(1)?),
            Cursor { key: row.get(0)?, seq, hash: row.get(3)?, store: row.get(4)? },
        ))
    };
    db.prepare("SELECT key, id, seq, hash, store FROM cursors")?.query_map([], read)?.collect()
}

impl Index {
    /// Makes `db` hold exactly `sessions`, which come newest first. It also keeps those of the
    /// `unlisted` stores, which would have to be read anew once those are back.
    pub(super) fn refresh<M: Mirror>(
        &self,
        db: &Connection,
        sessions: &[SessionInfo],
        unlisted: &[String],
    ) -> Result<Refreshed, FileError> {
        let mut vanished = cursors(db)?;
        let mut behind = Vec::new();
        // Oldest first, so that a higher rowid means a newer entry as far as that is possible.
        for info in sessions.iter().rev() {
            let cursor = vanished.remove(&info.id);
            let is_current = |cursor: &Cursor| {
                cursor.hash == Some(*info.hash.as_bytes()) && cursor.store == info.store
            };
            if !cursor.as_ref().is_some_and(is_current) {
                behind.push((info, cursor));
            }
        }
        vanished.retain(|_, cursor| !unlisted.contains(&cursor.store));
        if behind.is_empty() && vanished.is_empty() {
            return Ok(Refreshed::default());
        }
        let due = |(info, cursor): &(&SessionInfo, Option<Cursor>)| {
            info.seq.saturating_sub(cursor.as_ref().map_or(0, |cursor| cursor.seq))
        };
        let entries = behind.iter().map(due).fold(0, u64::saturating_add);
        (self.on_event)(IndexEvent::Reading { entries });

        let needs_purge = vanished.values().any(|cursor| cursor.store == SHARED_KIND);
        db.execute_batch("BEGIN IMMEDIATE")?;
        for (id, Cursor { key, .. }) in vanished {
            M::clear(db, &Target { key, id: id.to_string(), record: None })?;
            db.execute("DELETE FROM cursors WHERE key = ?1", [key])?;
        }
        let mut refreshed = Refreshed { changed: true, needs_purge, ..Refreshed::default() };
        let mut uncommitted = 0;
        let mut done = 0;
        for session @ (info, cursor) in &behind {
            let Some(store) = self.store(&info.store) else { continue };
            match self.catch_up::<M>(db, store, info, cursor.as_ref())? {
                None => {}
                Some(StorageError::NotFound(_)) => refreshed.outrun = true,
                Some(cause) => {
                    let id = info.id;
                    refreshed.missing.push(format!("a part of session {id} is left out: {cause}"));
                }
            }
            uncommitted = due(session).saturating_add(uncommitted);
            done = due(session).saturating_add(done);
            (self.on_event)(IndexEvent::Progress { done, of: entries });
            if uncommitted >= ENTRIES_PER_COMMIT {
                db.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
                uncommitted = 0;
            }
        }
        db.execute_batch("COMMIT")?;
        Ok(refreshed)
    }

    /// Adds the session's new entries that pass their hash, and returns why others are left out.
    fn catch_up<M: Mirror>(
        &self,
        db: &Connection,
        store: &dyn Store,
        info: &SessionInfo,
        cursor: Option<&Cursor>,
    ) -> Result<Option<StorageError>, FileError> {
        let key = match cursor {
            Some(cursor) => cursor.key,
            None => db
                .prepare_cached("INSERT INTO cursors (id, seq, store) VALUES (?1, 0, '')")?
                .insert([info.id.as_u128().to_be_bytes()])?,
        };
        let record = store.read(info.id).ok();
        let target = Target { key, id: info.id.to_string(), record: record.as_deref() };
        let kept = cursor.zip(record.as_deref()).and_then(|(cursor, record)| {
            entry_at(record, cursor.seq).filter(|(_, hash)| Some(*hash.as_bytes()) == cursor.hash)
        });
        if cursor.is_some() && kept.is_none() {
            M::clear(db, &target)?;
        }
        let (seq, hash) = kept.unwrap_or_default();
        let mut chain = Chain { seq, hash, fault: None };
        let add = |chain: &mut Chain, entry: Entry| {
            if self.cancel.is_cancelled() {
                return Err(FileError::Cancelled);
            }
            if chain.admit(&entry) {
                M::add(db, &target, &entry)?;
            }
            Ok(())
        };

        let mut readable = record.is_some();
        let from = seq.saturating_add(1);
        for entry in record.iter().flat_map(|r| Entries::new(&**r, from, Direction::Forward)) {
            match entry {
                Ok(entry) => add(&mut chain, entry)?,
                Err(_) => readable = false,
            }
        }
        let head = record.as_deref().map(Record::head);
        if !readable {
            let scanned = try_scan(store, info.id, |finding| match finding {
                Finding::Entry(entry) => add(&mut chain, entry),
                Finding::Damage { place, cause } => {
                    chain.fault.get_or_insert(StorageError::Damaged { place, cause });
                    Ok(())
                }
                _ => Ok(()),
            });
            match scanned {
                Ok(added) => added?,
                Err(error) => chain.fault = Some(error),
            }
            chain.fault = chain.fault.or_else(|| store.read(info.id).err());
        } else if head.is_some_and(|head| head.hash != chain.hash) {
            let place = format!("seq {}", chain.seq);
            let cause = "the entries after it are gone".into();
            chain.fault.get_or_insert(StorageError::Damaged { place, cause });
        }
        let now = head.map(|head| SessionInfo::new(info.id, &info.store, head));
        M::close(db, now.as_ref().unwrap_or(info), head)?;
        // A damaged session gets no hash, so it is reported again and a restored copy is noticed.
        let hash = (readable && chain.fault.is_none()).then(|| *chain.hash.as_bytes());
        let update = "UPDATE cursors SET seq = ?2, hash = ?3, store = ?4 WHERE key = ?1";
        db.prepare_cached(update)?.execute((key, chain.seq.cast_signed(), hash, &info.store))?;
        Ok(chain.fault)
    }
}

/// The last entry that was read of a session, and the first thing that was wrong.
struct Chain {
    seq: Seq,
    hash: Digest,
    fault: Option<StorageError>,
}

impl Chain {
    /// Moves on to `entry`, and returns whether it is new and passes its hash.
    fn admit(&mut self, entry: &Entry) -> bool {
        if entry.seq <= self.seq || i64::try_from(entry.seq).is_err() {
            return false;
        }
        let checked = entry.check_hash(&self.hash);
        self.seq = entry.seq;
        self.hash = entry.hash;
        checked.map_err(|fault| self.fault.get_or_insert(fault)).is_ok()
    }
}
