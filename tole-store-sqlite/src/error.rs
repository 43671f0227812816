//! SQLite's errors in the words of the core.

use std::{
    io::{self, ErrorKind},
    path::Path,
};

use rusqlite::ErrorCode;
use tole_core::StorageError;

pub(crate) type Result<T> = std::result::Result<T, DatabaseError>;

/// An error that does not know yet what was being done, and to which file.
#[derive(Debug)]
pub(crate) enum DatabaseError {
    Sqlite(rusqlite::Error),
    Io(io::Error),
    Storage(StorageError),
}

impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<io::Error> for DatabaseError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<StorageError> for DatabaseError {
    fn from(error: StorageError) -> Self {
        Self::Storage(error)
    }
}

impl DatabaseError {
    pub(crate) fn is_disk_full(&self) -> bool {
        match self {
            Self::Sqlite(error) => is_disk_full(error),
            Self::Io(error) => tole_os::is_disk_full(error),
            Self::Storage(_) => false,
        }
    }

    pub(crate) fn on(self, verb: &str, path: &Path) -> StorageError {
        let place = path.display().to_string();
        let cause = match self {
            Self::Storage(error) => return error,
            Self::Io(cause) => cause,
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::NotADatabase) => return StorageError::Foreign { place },
                Some(ErrorCode::DatabaseCorrupt) => {
                    return StorageError::Damaged { place, cause: error.to_string() };
                }
                _ => to_io(error),
            },
        };
        StorageError::Io { action: format!("{verb} {place}"), cause }
    }
}

fn is_disk_full(error: &rusqlite::Error) -> bool {
    use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};
    error
        .sqlite_error()
        .is_some_and(|e| matches!(e.extended_code, SQLITE_FULL | SQLITE_IOERR_SHMSIZE))
}

pub(crate) fn to_io(error: rusqlite::Error) -> io::Error {
    let kind = match error.sqlite_error_code() {
        _ if is_disk_full(&error) => ErrorKind::StorageFull,
        Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied | ErrorCode::CannotOpen) => {
            ErrorKind::PermissionDenied
        }
        Some(ErrorCode::DatabaseBusy) => {
            return io::Error::new(ErrorKind::TimedOut, "another program keeps it locked");
        }
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, error.to_string())
}
