//! PostgreSQL's errors in the words of the core.

use std::{
    error::Error,
    io::{self, ErrorKind},
};

use postgres::error::{Severity, SqlState};
use tole_core::StorageError;

pub(crate) type Result<T> = std::result::Result<T, ServerError>;

/// Why a URL cannot be used. It never repeats the URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the database URL cannot be used: {0}")]
pub struct InvalidUrl(pub(crate) String);

/// An error that does not know yet what was being done, and where.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error(transparent)]
    Postgres(#[from] postgres::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

impl ServerError {
    fn io_kind(&self) -> Option<ErrorKind> {
        let Self::Postgres(error) = self else { return None };
        error.source()?.downcast_ref().map(io::Error::kind)
    }

    pub(crate) fn code(&self) -> Option<&SqlState> {
        if let Self::Postgres(error) = self { error.code() } else { None }
    }

    /// The connection is gone, so a statement that was under way may or may not have taken effect.
    pub(crate) fn is_disconnect(&self) -> bool {
        let Self::Postgres(error) = self else { return false };
        let severity = error.as_db_error().and_then(|error| error.parsed_severity());
        error.is_closed()
            || self.io_kind().is_some()
            || matches!(severity, Some(Severity::Fatal | Severity::Panic))
    }

    /// The server answered, and turned down the login or the TLS handshake.
    pub(crate) fn is_refusal(&self) -> bool {
        self.code().is_some_and(|state| state.code().starts_with("28"))
            || self.io_kind() == Some(ErrorKind::InvalidData)
    }

    pub(crate) fn on(self, verb: &str, place: &str) -> StorageError {
        let cause = match self {
            Self::Storage(error) => return error,
            Self::Io(cause) => cause,
            Self::Postgres(error) => to_io(error),
        };
        StorageError::Io { action: format!("{verb} {place}"), cause }
    }
}

/// The kind stays `Other`: hosts take the usual ones to be about this machine's disk. The server's
/// detail is left out, since it may quote a row.
pub(crate) fn to_io(error: postgres::Error) -> io::Error {
    io::Error::other(match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    })
}
