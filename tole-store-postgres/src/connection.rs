//! Connections, and the few that a store keeps idle.

use std::{
    collections::HashMap,
    io,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use postgres::{Client, Row, SimpleQueryMessage, Statement, error::SqlState, types::ToSql};
use tole_core::StorageError;
use tole_migrations::Migration;

use crate::{address::Address, error::Result};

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
    /// Whether a connection is known to keep its server process, as a lock needs.
    keeps_process: AtomicBool,
}

impl Server {
    pub(crate) fn new(address: Address, migrations: &'static [Migration]) -> Self {
        Self { address, migrations, idle: Mutex::default(), keeps_process: false.into() }
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        let address = self.address.clone();
        let is_first = !self.keeps_process.load(Relaxed);
        let hosts = address.config.get_hosts().len().max(1) as u32;
        let limit = address.config.get_connect_timeout().and_then(|each| each.checked_mul(hosts));
        let limit = limit.unwrap_or(Duration::MAX);
        let (sender, connected) = mpsc::channel();
        // The client's own timeout ends where the login begins, so a silent server would hang it.
        thread::Builder::new().spawn(move || drop(sender.send(open(&address, is_first))))?;
        let silent = |_| io::Error::other(format!("it did not answer within {limit:?}"));
        let connection = connected.recv_timeout(limit).map_err(silent)??;
        self.keeps_process.store(true, Relaxed);
        Ok(connection)
    }

    /// A connection that has just answered, and the storage version that it found.
    pub(crate) fn take(&self) -> std::result::Result<(Connection, u32), StorageError> {
        let place = &self.address.place;
        loop {
            let idle = self.idle.lock().pop();
            let was_idle = idle.is_some();
            let mut connection =
                idle.map_or_else(|| self.connect(), Ok).map_err(|e| e.on("connect to", place))?;
            match self.version(&mut connection) {
                Err(error) if was_idle && error.is_disconnect() => {}
                version => return Ok((connection, version.map_err(|e| e.on("read", place))?)),
            }
        }
    }

    /// The storage version, or 0 if there are no tables. Refuses newer and foreign ones.
    pub(crate) fn version(&self, connection: &mut Connection) -> Result<u32> {
        let place = || self.address.place.clone();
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
        let supported = self.migrations.len() as u32;
        match found {
            Some(found) if found > supported => {
                Err(StorageError::TooNew { place: place(), found, supported }.into())
            }
            Some(found @ 1..) => Ok(found),
            _ => Err(StorageError::Foreign { place: place() }.into()),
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

fn open(address: &Address, checks_pooler: bool) -> Result<Connection> {
    let connect = || address.tls.connect(&address.config);
    let mut client = connect()?;
    if checks_pooler && shares_process(&mut client, &mut connect()?)? {
        let cause = "it is behind a pooler in transaction mode, which would let two writers hold one \
                     session; connect to the server itself, or to a pooler in session mode";
        return Err(io::Error::other(cause).into());
    }
    client.batch_execute(SETTINGS)?;
    Ok(Connection { client, statements: HashMap::new() })
}

/// While `other` is in a transaction, such a pooler gives it the process that `own` had, or gives
/// `own` another.
fn shares_process(own: &mut Client, other: &mut Client) -> Result<bool> {
    let process = |client: &mut Client, sql: &str| -> Result<Option<String>> {
        Ok(client.simple_query(sql)?.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        }))
    };
    let first = process(own, "SELECT pg_backend_pid()")?;
    let is_shared = process(other, "BEGIN; SELECT pg_backend_pid()")? == first
        || process(own, "SELECT pg_backend_pid()")? != first;
    other.batch_execute("ROLLBACK")?;
    Ok(is_shared)
}
