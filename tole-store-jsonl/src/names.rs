//! The index of names, and the lock under which names are claimed and logs come and go.
//!
//! The file is made of rows of one size. Each row but the first is a claim: the hash of a name, and
//! a session that has or once had it. The log has the last word, so a stale claim does no harm, and
//! a claim is durable before the commit that takes the name, so none is missing. The first row is a
//! stamp: the folder's time of change when the claims last covered every log. It differs once
//! another program has put a log there.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use tole_core::{Digest, SessionId, StorageError};

use crate::{
    catalogue::{self, Listing},
    disk::{Access, DiskLock, Flush, LockWait},
    home::{Handle, Home, IoContext, Result, unless_full},
    reader::Reader,
};

const ROW_BYTES: usize = 64;
const KEY_BYTES: usize = 26;

/// The index, locked and complete.
pub(crate) struct Names {
    home: Arc<Home>,
    file: Handle,
    _lock: Box<dyn DiskLock>,
}

fn path(home: &Home) -> PathBuf {
    home.index().join("names")
}

fn key(name: &str) -> String {
    format!("{:.KEY_BYTES$}", Digest::of(name))
}

fn row(name: &str, id: SessionId) -> String {
    format!("{} {id}\n", key(name))
}

fn row_id(row: &[u8]) -> Option<SessionId> {
    str::from_utf8(row.get(KEY_BYTES + 1..ROW_BYTES - 1)?).ok()?.parse().ok()
}

fn stamp(home: &Home) -> Result<String> {
    let changed = home.stat(&home.sessions)?.unwrap_or_default().modified_ns;
    Ok(format!("{changed:<0$}\n", ROW_BYTES - 1))
}

fn is_complete(home: &Home, file: &Handle) -> Result<bool> {
    let mut first = Vec::new();
    file.read(0..ROW_BYTES as u64, &mut first)?;
    Ok(first == stamp(home)?.as_bytes())
}

/// Where the whole rows end.
fn rows_end(file: &Handle) -> Result<u64> {
    Ok((file.stat()?.len / ROW_BYTES as u64).max(1) * ROW_BYTES as u64)
}

/// Hands `take` each claim and its offset.
fn claims(file: &Handle, mut take: impl FnMut(&[u8], u64)) -> Result<()> {
    file.pieces(ROW_BYTES as u64..rows_end(file)?, |rows, start| {
        for (row, offset) in rows.chunks_exact(ROW_BYTES).zip((start..).step_by(ROW_BYTES)) {
            take(row, offset);
        }
        Ok(())
    })
}

/// The session that has `name`, among those that claimed it. One that cannot be read counts if no
/// other does, so that its name leads to its damage and not to a new, empty session.
fn holder(home: &Arc<Home>, file: &Handle, name: &str) -> Result<Option<SessionId>> {
    let key = key(name);
    let mut ids = Vec::new();
    claims(file, |row, _| {
        ids.extend(row.starts_with(key.as_bytes()).then(|| row_id(row)).flatten())
    })?;
    let mut unreadable = None;
    for id in ids.into_iter().rev() {
        match Reader::open(home, id) {
            Ok(log) if log.head.name().as_deref() == Some(name) => return Ok(Some(id)),
            Ok(_) | Err(StorageError::NotFound(_)) => {}
            Err(_) => unreadable = unreadable.or(Some(id)),
        }
    }
    Ok(unreadable)
}

/// The session with this name. Never waits.
pub(crate) fn find(home: &Arc<Home>, name: &str) -> Result<Option<SessionId>> {
    if let Some(file) = home.find(path(home), Access::Read)? {
        let complete = is_complete(home, &file)?;
        let found = holder(home, &file, name)?;
        if complete || found.is_some() {
            return Ok(found);
        }
    }
    let sessions = catalogue::list(home)?.sessions;
    if sessions.len() >= home.tuning.catalogue_misses {
        // Only to spare the next search this work, so a read-only home is no error.
        let _ = home.create_folder(&home.index()).and_then(|()| Names::take(home, LockWait::Never));
    }
    Ok(sessions.into_iter().filter(|s| s.name.as_deref() == Some(name)).map(|s| s.id).max())
}

impl Home {
    pub(crate) fn lock_index(&self, wait: LockWait) -> Result<Box<dyn DiskLock>> {
        let path = self.index().join("lock");
        let lock = self.disk.lock(&path, wait);
        lock.and_then(|lock| lock.ok_or(std::io::ErrorKind::WouldBlock.into())).at("lock", &path)
    }
}

impl Names {
    pub(crate) fn lock(home: &Arc<Home>) -> Result<Self> {
        // The index may be deleted at any time, even under a writer.
        home.create_folder(&home.index())?;
        Self::take(home, LockWait::Forever)
    }

    /// `None` if the index is behind, and the disk has no room to bring it up to date.
    pub(crate) fn lock_unless_full(home: &Arc<Home>) -> Result<Option<Self>> {
        unless_full(Self::lock(home))
    }

    fn take(home: &Arc<Home>, wait: LockWait) -> Result<Self> {
        let _lock = home.lock_index(wait)?;
        let names =
            Self { home: home.clone(), file: home.open(path(home), Access::Create)?, _lock };
        if !is_complete(home, &names.file)? {
            names.reindex()?;
        }
        Ok(names)
    }

    fn reindex(&self) -> Result<()> {
        let stamp = stamp(&self.home)?;
        let mut known = HashSet::new();
        claims(&self.file, |row, _| known.extend([row.to_vec()]))?;
        let Listing { sessions, former_names } = catalogue::list(&self.home)?;
        let names = sessions.into_iter().filter_map(|info| Some((info.name?, info.id)));
        let rows: Vec<_> =
            former_names.into_iter().chain(names).map(|(name, id)| row(&name, id)).collect();
        if !rows.is_empty() {
            // The rows that are there may be left from a flush that failed.
            let end = rows_end(&self.file)?;
            self.file.pieces(0..end, |bytes, offset| self.file.write(bytes, offset))?;
            let new: String =
                rows.into_iter().filter(|row| known.insert(row.as_bytes().to_vec())).collect();
            self.file.write(new.as_bytes(), end)?;
            self.file.flush(Flush::Reindex)?;
        }
        self.file.write(stamp.as_bytes(), 0)
    }

    /// Claims `name` for `id`. Nobody else can until the result is dropped, by when the log must
    /// have the name.
    pub(crate) fn claim(home: &Arc<Home>, name: &str, id: SessionId) -> Result<Self> {
        let names = Self::lock(home)?;
        if holder(home, &names.file, name)?.is_some_and(|holder| holder != id) {
            return Err(StorageError::NameTaken(name.to_owned()));
        }
        names.file.write(row(name, id).as_bytes(), rows_end(&names.file)?)?;
        names.file.flush(Flush::Claim)?;
        Ok(names)
    }

    /// Blanks the claims of a session that is gone for good.
    pub(crate) fn forget(&self, id: SessionId) -> Result<()> {
        let mut offsets = Vec::new();
        claims(&self.file, |row, at| offsets.extend((row_id(row) == Some(id)).then_some(at)))?;
        let blank = format!("{:1$}\n", "", ROW_BYTES - 1);
        offsets.into_iter().try_for_each(|offset| self.file.write(blank.as_bytes(), offset))
    }

    /// Notes that the folder's last change was the holder's own, and releases the lock.
    pub(crate) fn release(self) {
        // A stamp that stays behind only costs the next holder a listing.
        let _ = stamp(&self.home).and_then(|stamp| self.file.write(stamp.as_bytes(), 0));
    }
}
