//! Creating the database, and bringing an older one up to date.

use std::{
    fs, io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use rusqlite::ErrorCode;
use tole_core::Durability;
use tole_migrations::{Applied, Database, Migration};

use crate::{
    connection::{BUSY_WAIT, Connection},
    error::{Result, to_io},
    files::{self, Locks, flush_folder_of},
};

/// Opens the database with all of `migrations` applied. A crash leaves the old form or the new.
pub(crate) fn migrate(path: &Path, migrations: &[Migration]) -> Result<Connection> {
    let latest = migrations.len() as u32;
    let _lock = Locks::of(path).migration()?;
    if !path.try_exists()? {
        // SQLite gives its side files the mode of this one.
        tole_os::private_file().create(true).truncate(false).open(path)?;
        flush_folder_of(path)?;
    }
    let connection = Connection::open(path, latest)?;
    let found = connection.version()?;
    if found == 0 {
        files::make_private(path)?;
    }
    switch_to_wal(&connection)?;
    if found == latest {
        return Ok(connection);
    }
    let transaction = connection.write(Durability::Flushed)?;
    if found > 0 {
        // With the write lock held, no commit falls between the copy and the migration.
        back_up(&Connection::open(path, latest)?, &files::backup(path, found))?;
    }
    tole_migrations::apply(&mut Migrating(&transaction), migrations)?;
    transaction.pragma_update(None, "user_version", latest)?;
    transaction.commit()?;
    // So that the file's own header says whose it is, and of which version.
    connection.empty_wal(Duration::ZERO)?;
    Ok(connection)
}

/// SQLite does not wait for readers here as it does elsewhere.
fn switch_to_wal(connection: &Connection) -> Result<()> {
    let began = Instant::now();
    loop {
        match connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get::<_, String>(0)) {
            Ok(mode) if mode == "wal" => return Ok(()),
            Ok(_) => return Err(io::Error::other("its file system cannot hold a WAL").into()),
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && began.elapsed() < BUSY_WAIT =>
            {
                thread::sleep(Duration::from_millis(5));
            }
            Err(error) => return Err(error.into()),
        }
    }
}

pub(crate) fn back_up(source: &Connection, to: &Path) -> Result<()> {
    let partial = to.with_extension("partial");
    let file = tole_os::private_file().create(true).truncate(true).open(&partial)?;
    let name = partial.as_os_str().as_encoded_bytes();
    source.execute("VACUUM INTO CAST(?1 AS TEXT)", [name])?;
    file.sync_all()?;
    drop(file);
    fs::rename(&partial, to)?;
    Ok(flush_folder_of(to)?)
}

struct Migrating<'a>(&'a rusqlite::Connection);

impl Database for Migrating<'_> {
    fn execute(&mut self, sql: &str) -> io::Result<()> {
        self.0.execute_batch(sql).map_err(to_io)
    }

    fn history(&mut self, query: &str) -> io::Result<Vec<Applied>> {
        let mut statement = self.0.prepare(query).map_err(to_io)?;
        statement.query_map([], |row| row.try_into()).and_then(Iterator::collect).map_err(to_io)
    }
}
