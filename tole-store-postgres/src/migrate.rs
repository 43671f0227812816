//! Creating the tables, and bringing older ones up to date.

use std::io;

use postgres::{Transaction, error::SqlState};
use tole_core::StorageError;
use tole_migrations::{Applied, Database};

use crate::{
    connection::{Connection, Server},
    error::{Result, to_io},
};

/// The storage version, or 0 if there are no tables. Refuses newer and foreign ones.
pub(crate) fn version(server: &Server, connection: &mut Connection) -> Result<u32> {
    let place = || server.address.place.clone();
    let found = match connection.row("SELECT version FROM tole_storage", &[]) {
        Ok(row) => row.and_then(|row| u32::try_from(row.try_get::<_, i32>(0).ok()?).ok()),
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
            // One snapshot, since another process may be creating the tables just now.
            let clash = "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                WHERE nspname = current_schema()
                HAVING bool_or(relname IN ('sessions', 'entries', 'messages', 'refinery_schema_history'))
                    AND NOT bool_or(relname = 'tole_storage')";
            if connection.row(clash, &[])?.is_none() {
                return Ok(0);
            }
            let cause = "its schema holds another program's tables; give tole a database of its \
                         own, or add options=-csearch_path%3DSCHEMA to the URL";
            return Err(io::Error::other(cause).into());
        }
        Err(error) => return Err(error),
    };
    let supported = server.migrations.len() as u32;
    match found {
        Some(found) if found > supported => {
            Err(StorageError::TooNew { place: place(), found, supported }.into())
        }
        Some(found @ 1..) => Ok(found),
        _ => Err(StorageError::Foreign { place: place() }.into()),
    }
}

/// Applies what is missing in one transaction. After an error, `connection` must be dropped.
pub(crate) fn migrate(server: &Server, connection: &mut Connection) -> Result<()> {
    // Locks with two keys never clash with the sessions', which have one.
    connection.run("SELECT pg_advisory_lock(1953459301, 0)")?;
    let (found, latest) = (version(server, connection)?, server.migrations.len() as i32);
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
