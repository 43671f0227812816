//! Creating the tables, and bringing older ones up to date.

use std::io;

use postgres::Transaction;
use tole_migrations::{Applied, Database};

use crate::{
    connection::{Connection, Server},
    error::{Result, to_io},
};

/// Applies what is missing in one transaction. After an error, `connection` must be dropped.
pub(crate) fn migrate(server: &Server, connection: &mut Connection) -> Result<()> {
    // Locks with two keys never clash with the sessions', which have one.
    connection.run("SELECT pg_advisory_lock(1953459301, 0)")?;
    let found = server.version(connection)?;
    let latest = server.migrations.len() as i32;
    if found.cast_signed() < latest {
        let mut transaction = connection.client.transaction()?;
        if transaction.query_one("SHOW server_encoding", &[])?.try_get::<_, &str>(0)? != "UTF8" {
            return Err(io::Error::other("its encoding must be UTF8").into());
        }
        if found > 0 {
            transaction.batch_execute("LOCK tole_storage")?;
        }
        tole_migrations::apply(&mut Migrating(&mut transaction), server.migrations)?;
        transaction.execute("UPDATE tole_storage SET version = $1", &[&latest])?;
        transaction.commit()?;
    }
    connection.run("SELECT pg_advisory_unlock(1953459301, 0)")
}

struct Migrating<'a, 'b>(&'a mut Transaction<'b>);

impl Database for Migrating<'_, '_> {
    fn execute(&mut self, sql: &str) -> io::Result<()> {
        self.0.batch_execute(sql).map_err(to_io)
    }

    fn history(&mut self, query: &str) -> io::Result<Vec<Applied>> {
        let rows = self.0.query(query, &[]).map_err(to_io)?;
        let read = |row: &postgres::Row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?));
        rows.iter().map(read).collect::<std::result::Result<_, _>>().map_err(to_io)
    }
}
