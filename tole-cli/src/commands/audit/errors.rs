//! The next step for each error of the record.

use tole::sessions::SessionsError;
use tole_audit::Error;
use tole_core::StorageError;

use crate::{failure::Failure, output};

pub(super) const STALE_COPY_HINT: &str = "`tole move SESSION --to STORE` drops a copy that is \
    behind; `tole fork SESSION --from STORE` keeps each copy under a new id, and `tole rm SESSION` \
    then removes both";

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let failure = Self::new(&error);
        match error {
            Error::Core(error) => error.into(),
            Error::Output(error) => error.into(),
            Error::NoSuchEntry { .. } => {
                Self::usage(failure.message).hint("`tole log SESSION` shows each entry's seq")
            }
            Error::Diverged(_) => failure.hint(format!("nothing was changed; {STALE_COPY_HINT}")),
            Error::NothingSound(_) => failure.hint("restore it from a backup, or `tole rm` it"),
            Error::Index { .. } => failure
                .hint("check that the folder is writable and has space; deleting it loses nothing"),
            Error::TimeLimit(_) => failure.hint("--timeout SECONDS allows a query longer"),
            Error::DamagedPage => failure.hint("run it again; `tole verify` checks the database"),
            Error::Incomplete(_) => failure.hint("`tole verify` checks every store and session"),
            _ => failure,
        }
    }
}

impl From<SessionsError> for Failure {
    fn from(error: SessionsError) -> Self {
        match &error {
            SessionsError::NotFound { wanted, names } => {
                let nearest = output::suggestion(wanted, names.iter().map(String::as_str));
                Self::from(StorageError::NotFound(wanted.clone())).hints(nearest)
            }
            SessionsError::NoneInFolder => Self::new(error)
                .hint("leave out --last to start one; `tole sessions` lists those of all folders"),
            SessionsError::NotBuilt(kind) => not_built(kind.as_str(), &format!("the {kind} store")),
            SessionsError::NoServer => Self::usage(error)
                .hint("set TOLE_DATABASE_URL, as in postgres://USER@HOST/DATABASE"),
            SessionsError::InvalidUrl(_) => {
                Self::usage(error).hint("mend TOLE_DATABASE_URL, or `database_url` in config.toml")
            }
            _ => Self::new(error),
        }
    }
}

/// `what` needs a Cargo feature that this build lacks.
pub(super) fn not_built(feature: &str, what: &str) -> Failure {
    Failure::usage(format!("{what} needs the feature `{feature}`, which this build of tole lacks"))
        .hint(format!("build it with `cargo install --path tole-cli --features {feature}`"))
}
