//! The store, and a session that is open to read.

use std::{fmt, ops::ControlFlow, sync::Arc};

use tole_core::{
    Digest, Direction, Entry, Facts, Finding, Head, Limit, Record, Removal, Seq, SessionId,
    SessionInfo, Storage, StorageError, Store,
};
use tole_migrations::postgres::MIGRATIONS;

use crate::{
    InvalidUrl,
    address::Address,
    connection::{Connection, Server},
    error,
    lease::Lease,
    migrate::migrate,
    removal,
    rows::{self, KIND, damaged, not_found},
    writer::Writer,
};

const SCAN_PAGE: Limit = Limit { count: 1024, bytes: 4 << 20 };

/// Sessions in a PostgreSQL database. Clones share their idle connections, and each open writer
/// has a connection of its own.
#[derive(Clone)]
pub struct PostgresStore(pub(crate) Arc<Server>);

impl PostgresStore {
    /// The store at `postgres://USER:PASSWORD@HOST:PORT/DATABASE?PARAMETERS`. Nothing connects
    /// until it is used, and the tables are created with the first session.
    ///
    /// `sslmode`, `sslrootcert`, `sslcert` and `sslkey` mean what they do in libpq, whose files in
    /// `~/.postgresql` are their defaults. `PG…` variables and `.pgpass` are not read.
    pub fn new(url: &str) -> Result<Self, InvalidUrl> {
        Ok(Self(Arc::new(Server::new(Address::parse(url)?, MIGRATIONS))))
    }

    /// The database and its server, without the password.
    pub fn place(&self) -> &str {
        &self.0.address.place
    }

    /// The URL's password, as it is written there and as it is meant, for a host to keep out of
    /// its sessions. One that only repeats the name of the role or the database is no secret.
    pub fn secrets(&self) -> &[String] {
        &self.0.address.secrets
    }

    fn in_session<T>(
        &self,
        id: SessionId,
        read: impl FnOnce(&mut Connection, postgres::Row) -> error::Result<T>,
    ) -> Result<T, StorageError> {
        let found = self.0.read(|connection| {
            rows::session(connection, id)?.map(|row| read(connection, row)).transpose()
        });
        found?.flatten().ok_or_else(|| not_found(id))
    }

    fn locked<T>(
        &self,
        id: SessionId,
        write: impl FnOnce(Lease) -> error::Result<T>,
    ) -> Result<T, StorageError> {
        let (mut connection, version) = self.0.take()?;
        if (version as usize) < self.0.migrations.len() {
            let migrated = migrate(&self.0, &mut connection);
            migrated.map_err(|error| error.on("set up the tables of", self.place()))?;
        }
        let outcome = Lease::take(self.0.clone(), connection, id).and_then(write);
        outcome.map_err(|error| error.on("write", self.place()))
    }

    /// The views hide the entries below `sessions.inherited_before`, so it must be the true one.
    fn hides_entries(&self, id: SessionId) -> Result<bool, StorageError> {
        self.in_session(id, |_, row| {
            let due = rows::to_sql(Facts::of(&rows::head(&row)?)?.inherited_before);
            Ok(row.try_get::<_, i64>("inherited_before")? != due)
        })
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.place()).finish()
    }
}

impl Store for PostgresStore {
    fn kind(&self) -> &str {
        KIND
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        let writer = self.locked(id, |mut lease| match rows::session(lease.connection()?, id)? {
            Some(_) => Err(StorageError::Exists(id).into()),
            None => Ok(Writer::new(lease, Head::default())),
        });
        match writer {
            Err(StorageError::InUse(_)) if self.in_session(id, |_, _| Ok(())).is_ok() => {
                Err(StorageError::Exists(id))
            }
            writer => Ok(Box::new(writer?)),
        }
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>, StorageError> {
        self.in_session(id, |_, _| Ok(()))?;
        Ok(Box::new(
            self.locked(id, |mut lease| lease.claim().map(|head| Writer::new(lease, head)))?,
        ))
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>, StorageError> {
        let head = self.in_session(id, |_, row| Ok(rows::head(&row)?))?;
        Ok(Box::new(Reader { store: self.clone(), id, head }))
    }

    fn list(&self) -> Result<Vec<SessionInfo>, StorageError> {
        Ok(self.0.read(rows::list)?.unwrap_or_default())
    }

    fn named(&self, name: &str) -> Result<Option<SessionId>, StorageError> {
        if name.contains('\0') {
            return Ok(None);
        }
        let row = self.0.read(|connection| {
            connection.row("SELECT id FROM sessions WHERE name = $1", &[&name])
        })?;
        let decode = |row| -> rows::Decoded<_> { Ok(rows::text(&row, "id")?.parse()?) };
        row.flatten().map(decode).transpose().map_err(|e| damaged(format!("session `{name}`"), e))
    }

    fn scan(
        &self,
        id: SessionId,
        visit: &mut dyn FnMut(Finding) -> ControlFlow<()>,
    ) -> Result<(), StorageError> {
        let mut next = Some(i64::MIN);
        while let Some(from) = next.take() {
            let page = self.in_session(id, |connection, _| {
                rows::page(connection, id, from..=i64::MAX, Direction::Forward, SCAN_PAGE)
            });
            for (seq, row) in page? {
                next = seq.checked_add(1);
                let finding = match row {
                    Ok(entry) => Finding::Entry(entry),
                    Err(StorageError::Damaged { place, cause }) => Finding::Damage { place, cause },
                    Err(error) => return Err(error),
                };
                if visit(finding).is_break() {
                    return Ok(());
                }
            }
        }
        // A head that cannot be read is for `read` to report.
        if self.hides_entries(id).unwrap_or(false) {
            let place = "sessions.inherited_before".into();
            let _ = visit(Finding::Damage { place, cause: "it differs from its register".into() });
        }
        Ok(())
    }

    fn blob(&self, id: SessionId, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.in_session(id, |connection, _| rows::blob(connection, id, digest))
    }

    /// Deletes the rows. Their bytes stay on the server's disk until it reuses the space, and in
    /// its WAL archives, replicas and backups.
    fn remove(&self, removal: &Removal) -> Result<(), StorageError> {
        self.in_session(removal.id, |_, _| Ok(()))?;
        self.locked(removal.id, |mut lease| removal::delete(lease.connection()?, removal))
    }

    fn removals(&self) -> Result<Vec<Removal>, StorageError> {
        Ok(self.0.read(removal::list)?.unwrap_or_default())
    }
}

/// Holds no connection. Entries never change, so its head is all the snapshot that it needs.
struct Reader {
    store: PostgresStore,
    id: SessionId,
    head: Head,
}

impl Record for Reader {
    fn head(&self) -> &Head {
        &self.head
    }

    fn entries(
        &self,
        from: Seq,
        direction: Direction,
        limit: Limit,
    ) -> Result<Vec<Entry>, StorageError> {
        let session = (self.id, &self.head);
        self.store.in_session(self.id, |connection, _| {
            rows::entries(connection, session, from, direction, limit)
        })
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StorageError> {
        self.store.blob(self.id, digest)
    }
}
