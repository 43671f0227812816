//! The commands that read and manage the record.

pub(crate) mod compact;
pub(crate) mod export;
pub(crate) mod fork;
#[cfg(feature = "sqlite")]
mod index;
pub(crate) mod log;
pub(crate) mod r#move;
pub(crate) mod rename;
pub(crate) mod rm;
pub(crate) mod salvage;
pub(crate) mod search;
pub(crate) mod sessions;
pub(crate) mod sql;
mod table;
pub(crate) mod usage;
pub(crate) mod verify;

use std::io::{self, BufWriter, Write};

use tole_audit::Error;

use crate::{
    failure::{Failure, Result},
    flags::Global,
    host::Host,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Sessions(sessions::Args),
    Log(log::Args),
    Search(search::Args),
    Sql(sql::Args),
    Usage(usage::Args),
    Verify(verify::Args),
    Export(export::Args),
    Fork(fork::Args),
    Rename(rename::Args),
    Move(r#move::Args),
    Compact(compact::Args),
    Salvage(salvage::Args),
    Rm(rm::Args),
}

impl Command {
    pub(crate) fn run(self, global: &Global) -> Result {
        self.run_on(&Host::new(global)?)
    }

    pub(crate) fn run_on(self, host: &Host) -> Result {
        match self {
            Self::Sessions(args) => args.run(host),
            Self::Log(args) => args.run(host),
            Self::Search(args) => args.run(host),
            Self::Sql(args) => args.run(host),
            Self::Usage(args) => args.run(host),
            Self::Verify(args) => args.run(host),
            Self::Export(args) => args.run(host),
            Self::Fork(args) => args.run(host),
            Self::Rename(args) => args.run(host),
            Self::Move(args) => args.run(host),
            Self::Compact(args) => args.run(host),
            Self::Salvage(args) => args.run(host),
            Self::Rm(args) => args.run(host),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let failure = Self::new(&error);
        match error {
            Error::Core(error) => error.into(),
            Error::Output(error) => error.into(),
            Error::NoSuchEntry { .. } => {
                Self::usage(failure.message).hint("`tole log SESSION` shows each entry's seq")
            }
            Error::Diverged(_) => failure.hint(
                "nothing was changed; `tole fork SESSION --from STORE` keeps each copy under a new \
                 id, and `tole rm SESSION` then removes both",
            ),
            Error::NothingSound(_) => failure.hint("restore it from a backup, or `tole rm` it"),
            Error::Index { .. } => failure
                .hint("check that the folder is writable and has space; deleting it loses nothing"),
            _ => failure,
        }
    }
}

#[cfg(all(feature = "postgres", feature = "sqlite"))]
fn from_server(error: tole_store_postgres::QueryError) -> Error {
    match error {
        tole_store_postgres::QueryError::Storage(error) => error.into(),
        refusal => Error::Query(refusal.to_string()),
    }
}

/// For output of many lines. Flush it, or a failure to write the last of them goes unreported.
fn buffered() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout())
}

/// As in `1 entry` and `2 entries`.
fn count(n: u64, one: &str, many: &str) -> String {
    format!("{n} {}", if n == 1 { one } else { many })
}
