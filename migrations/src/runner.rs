//! refinery over a transaction that the store owns. Its own drivers commit as they go, and panic
//! on a history table that was edited.

use std::io;

use refinery_core::{
    Runner,
    traits::sync::{Migrate, Query, Transaction},
};
use time::OffsetDateTime;

use crate::Migration;

const HISTORY: &str =
    "SELECT version, name, checksum FROM refinery_schema_history ORDER BY version";

/// A row of refinery's history table: version, name and checksum.
pub type Applied = (i32, String, String);

/// A database, inside a transaction that its store begins and commits.
pub trait Database {
    /// Runs any number of statements.
    fn execute(&mut self, sql: &str) -> io::Result<()>;

    /// Runs a query of the history table.
    fn history(&mut self, query: &str) -> io::Result<Vec<Applied>>;
}

/// Runs those of `migrations` that `database` has not had. Fails if one that it had has changed.
pub fn apply(database: &mut dyn Database, migrations: &[Migration]) -> io::Result<()> {
    let parse = |file: &Migration| refinery_core::Migration::unapplied(file.name, file.sql);
    let files = migrations.iter().map(parse).collect::<Result<Vec<_>, _>>();
    let runner = Runner::new(&files.map_err(io::Error::other)?).set_grouped(true);
    runner.run(&mut Driver(database)).map(drop).map_err(|error| match error.kind() {
        refinery_core::error::Kind::Connection(_, cause) => {
            let kind = cause.downcast_ref().map_or(io::ErrorKind::Other, io::Error::kind);
            io::Error::new(kind, cause.to_string())
        }
        _ => io::Error::other(error),
    })
}

struct Driver<'a>(&'a mut dyn Database);

impl Transaction for Driver<'_> {
    type Error = io::Error;

    fn execute<'a, T: Iterator<Item = &'a str>>(&mut self, mut batches: T) -> io::Result<usize> {
        batches.try_fold(0, |count, sql| self.0.execute(sql).map(|()| count + 1))
    }
}

impl Query<Vec<refinery_core::Migration>> for Driver<'_> {
    /// A run asks for nothing but the whole history, and never looks at its times.
    fn query(&mut self, _: &str) -> io::Result<Vec<refinery_core::Migration>> {
        let read = |(version, name, checksum): Applied| {
            let checksum = checksum.parse().map_err(|_| {
                io::Error::other(format!("refinery_schema_history has a bad checksum for `{name}`"))
            })?;
            Ok(refinery_core::Migration::applied(
                version,
                name,
                OffsetDateTime::UNIX_EPOCH,
                checksum,
            ))
        };
        self.0.history(HISTORY)?.into_iter().map(read).collect()
    }
}

impl Migrate for Driver<'_> {}
