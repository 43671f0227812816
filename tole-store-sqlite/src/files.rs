//! The files that belong to a database.
//!
//! An existing database is only ever opened by SQLite: closing any other descriptor of it would
//! release the POSIX locks of every connection in the process.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tole_core::{SessionId, StorageError};
use tole_migrations::sqlite::MIGRATIONS;
use tole_os::Lock;

use crate::error::Result;

const RESERVE_BYTES: usize = 512 << 10;

/// `database` with `suffix` added, beside the real file if it is a link, as SQLite does it.
pub(crate) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = fs::canonicalize(database).unwrap_or_else(|_| database.into()).into_os_string();
    path.push(suffix);
    path.into()
}

/// The folder of lock files: one for each session, one for migrations and one for checkpoints.
pub(crate) struct Locks(PathBuf);

impl Locks {
    pub(crate) fn of(database: &Path) -> Self {
        Self(beside(database, ".locks"))
    }

    pub(crate) fn session(&self, id: SessionId) -> Result<Lock> {
        tole_os::create_private_dir(&self.0)?;
        Ok(Lock::try_acquire(&self.0.join(id.to_string()))?.ok_or(StorageError::InUse(id))?)
    }

    pub(crate) fn is_held(&self, id: SessionId) -> bool {
        Lock::is_held(&self.0.join(id.to_string()))
    }

    /// Gives up after a while, so that a stopped process keeps no other from ending.
    pub(crate) fn checkpoint(&self) -> Option<Lock> {
        tole_os::private_dir().create(&self.0).ok()?;
        (0..5).find_map(|_| Lock::try_acquire(&self.0.join("checkpoint")).transpose())?.ok()
    }

    /// Keeps some space on the disk, because even deleting a row writes to the WAL first.
    pub(crate) fn reserve_space(&self) {
        let path = self.0.join("reserve");
        if let Ok(mut file) = tole_os::private_file().create_new(true).open(&path)
            && file.write_all(&vec![0; RESERVE_BYTES]).is_err()
        {
            let _ = fs::remove_file(path);
        }
    }

    /// Returns whether there was any.
    pub(crate) fn release_space(&self) -> bool {
        fs::remove_file(self.0.join("reserve")).is_ok()
    }

    pub(crate) fn migration(&self) -> io::Result<Lock> {
        tole_os::create_private_dir(&self.0)?;
        Lock::acquire(&self.0.join("migration"))
    }
}

/// Tells a file from another that has taken its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity(u64, u64);

impl Identity {
    #[cfg(unix)]
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        use std::os::unix::fs::MetadataExt;
        fs::metadata(path).map(|file| Self(file.dev(), file.ino()))
    }

    /// Windows lets nobody move or remove a file that SQLite has open.
    #[cfg(not(unix))]
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(|_| Self(0, 0))
    }
}

/// The copies that migrations left beside `database`, and a WAL that was set aside.
pub(crate) fn backups(database: &Path) -> Vec<PathBuf> {
    let copies = (1..MIGRATIONS.len() as u32).map(|version| backup(database, version));
    copies.chain([stale_wal(database)]).filter(|path| path.exists()).collect()
}

pub(crate) fn stale_wal(database: &Path) -> PathBuf {
    beside(database, "-wal.stale")
}

pub(crate) fn flush_folder_of(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), tole_os::flush_dir)
}

pub(crate) fn backup(database: &Path, version: u32) -> PathBuf {
    beside(database, &format!(".v{version}.backup"))
}

/// A blank database may have been left by `sqlite3`, with the mode that the umask gave it.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    #[cfg(not(unix))]
    let _ = path;
    Ok(())
}
