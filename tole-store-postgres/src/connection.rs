//! Connections, and the few that a store keeps idle.

use std::collections::HashMap;

use parking_lot::Mutex;
use postgres::{Client, Row, Statement, types::ToSql};
use tole_core::StorageError;
use tole_migrations::Migration;

use crate::{address::Address, error::Result, migrate};

const IDLE_MAX: usize = 4;

/// The keepalives free the lock of a machine that has vanished in about 35 seconds. A commit is
/// flushed whatever the server's default, and the migrations' backslashes are plain characters.
const SETTINGS: &str = "
    SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET standard_conforming_strings = on;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A connection, with its prepared statements.
pub(crate) struct Connection {
    pub(crate) client: Client,
    statements: HashMap<&'static str, Statement>,
}

impl Connection {
    pub(crate) fn rows(&mut self, sql: &'static str, params: Params) -> Result<Vec<Row>> {
        if !self.statements.contains_key(sql) {
            self.statements.insert(sql, self.client.prepare(sql)?);
        }
        Ok(self.client.query(&self.statements[sql], params)?)
    }

    pub(crate) fn row(&mut self, sql: &'static str, params: Params) -> Result<Option<Row>> {
        Ok(self.rows(sql, params)?.pop())
    }

    pub(crate) fn run(&mut self, sql: &str) -> Result<()> {
        Ok(self.client.batch_execute(sql)?)
    }
}

pub(crate) struct Server {
    pub(crate) address: Address,
    pub(crate) migrations: &'static [Migration],
    idle: Mutex<Vec<Connection>>,
}

impl Server {
    pub(crate) fn new(address: Address, migrations: &'static [Migration]) -> Self {
        Self { address, migrations, idle: Mutex::default() }
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        let mut client = self.address.tls.connect(&self.address.config)?;
        client.batch_execute(SETTINGS)?;
        Ok(Connection { client, statements: HashMap::new() })
    }

    /// A connection that has just answered, and the storage version that it found.
    pub(crate) fn take(&self) -> std::result::Result<(Connection, u32), StorageError> {
        let place = &self.address.place;
        loop {
            let idle = self.idle.lock().pop();
            let was_idle = idle.is_some();
            let mut connection =
                idle.map_or_else(|| self.connect(), Ok).map_err(|e| e.on("connect to", place))?;
            match migrate::version(self, &mut connection) {
                Err(error) if was_idle && error.is_disconnect() => {}
                version => return Ok((connection, version.map_err(|e| e.on("read", place))?)),
            }
        }
    }

    /// Takes a connection that holds no lock and is in no transaction.
    pub(crate) fn give_back(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_MAX {
            idle.push(connection);
        }
    }

    /// Gives `None`, and creates nothing, if the database has no tables yet.
    pub(crate) fn read<T>(
        &self,
        read: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> std::result::Result<Option<T>, StorageError> {
        let (mut connection, version) = self.take()?;
        let found = (version > 0).then(|| read(&mut connection)).transpose();
        self.give_back(connection);
        found.map_err(|error| error.on("read", &self.address.place))
    }
}
