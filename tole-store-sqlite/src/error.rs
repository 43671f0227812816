//! SQLite's errors in the words of the core.

use std::{
    io::{self, ErrorKind},
    path::Path,
};

use rusqlite::ErrorCode;
use tole_core::StorageError;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// An error that does not know yet what was being done, and to which file.
#[derive(Debug)]
pub(crate) enum Failure {
    Sqlite(rusqlite::Error),
    Io(io::Error),
    Storage(StorageError),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<StorageError> for Failure {
    fn from(error: StorageError) -> Self {
        Self::Storage(error)
    }
}

impl Failure {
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

pub(crate) fn to_io(error: rusqlite::Error) -> io::Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => ErrorKind::StorageFull,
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
