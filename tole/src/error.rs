//! Why the assistant could not do what was asked.

use crate::sessions::error::SessionsError;

/// Why the assistant could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A session failed.
    #[error(transparent)]
    Session(#[from] tole_core::Error),
    /// The record could not be read, queried or copied.
    #[error(transparent)]
    Audit(#[from] tole_audit::Error),
    /// A session or a store is not there.
    #[error(transparent)]
    Sessions(#[from] SessionsError),
}

impl From<tole_core::StorageError> for Error {
    fn from(error: tole_core::StorageError) -> Self {
        Self::Session(error.into())
    }
}
