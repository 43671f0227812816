//! A writer's lease on a session: its connection, its lock and its epoch.
//!
//! Commits go over the connection that has the lock, so none can follow the lock's loss. A new
//! connection may take over only if the epoch shows that nobody opened the session in between.

use std::{
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tole_core::{Entry, Head, SessionId, StorageError};

use crate::{
    commit,
    connection::{Connection, Server},
    error::{Result, ServerError},
    lock, rows,
};

/// Long enough for a server to restart.
const RECONNECT_WAIT: Duration = Duration::from_secs(15);
const RECONNECTS_MAX: u32 = 3;
pub(crate) const FIRST_EPOCH: i64 = 1;

pub(crate) enum Stage {
    /// A small draft is only in memory, so that a chat that waits for its first message holds no
    /// transaction open.
    Held {
        entries: Vec<Entry>,
        bytes: usize,
    },
    /// A larger one is in a transaction, which nobody else sees and which ends with its connection.
    Spilled,
    Published {
        epoch: i64,
    },
}

pub(crate) struct Lease {
    pub(crate) server: Arc<Server>,
    pub(crate) id: SessionId,
    pub(crate) stage: Stage,
    /// `None` once a failure has stopped the writer.
    connection: Option<Connection>,
    pid: i32,
}

impl Lease {
    /// Locks a session, as a draft to begin with.
    pub(crate) fn take(
        server: Arc<Server>,
        mut connection: Connection,
        id: SessionId,
    ) -> Result<Self> {
        let pid = lock::acquire(&mut connection, id)?;
        let stage = Stage::Held { entries: Vec::new(), bytes: 0 };
        Ok(Self { server, id, stage, connection: Some(connection), pid })
    }

    pub(crate) fn connection(&mut self) -> Result<&mut Connection> {
        Ok(self.connection.as_mut().ok_or(StorageError::Stopped)?)
    }

    /// Closes the connection, and so gives up the lock.
    pub(crate) fn stop(&mut self) {
        self.connection = None;
    }

    /// Raises the epoch, which shuts every earlier writer out, and returns the head.
    pub(crate) fn claim(&mut self) -> Result<Head> {
        let id = self.id;
        let raise = "UPDATE sessions SET epoch = epoch + 1 WHERE id = $1
                     RETURNING seq, hash, registers, epoch";
        let row = self
            .connection()?
            .row(raise, &[&id.to_string()])?
            .ok_or_else(|| rows::not_found(id))?;
        self.stage = Stage::Published { epoch: row.try_get("epoch")? };
        Ok(rows::head(&row)?)
    }

    /// Moves a draft from memory into its transaction.
    pub(crate) fn spill(&mut self) -> Result<()> {
        let (Stage::Held { entries, .. }, Some(connection)) = (&self.stage, &mut self.connection)
        else {
            return Ok(());
        };
        connection.run("BEGIN")?;
        commit::insert_entries(connection, self.id, entries)?;
        self.stage = Stage::Spilled;
        Ok(())
    }

    /// Runs `work` on the session at `head`, and again if its connection is lost and regained.
    ///
    /// Work that moves the head gives the new one in `effect`, with what to return if the server
    /// turns out to have it already.
    pub(crate) fn persist<T>(
        &mut self,
        head: &Head,
        mut effect: Option<(&Head, T)>,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut reconnects = 0;
        let outcome = loop {
            match work(self) {
                Err(error) if error.is_disconnect() && reconnects < RECONNECTS_MAX => {}
                outcome => break outcome,
            }
            reconnects += 1;
            let stored = self.reconnect()?;
            if let Some((_, done)) = effect.take_if(|(new, _)| stored.as_ref() == Some(new)) {
                break Ok(done);
            }
            match (stored, &self.stage) {
                (None, Stage::Held { .. }) => {}
                (Some(stored), Stage::Published { .. }) if stored == *head => {}
                (None, Stage::Spilled) => {
                    break Err(other("the connection was lost, and the new session with it"));
                }
                _ => {
                    break Err(other(
                        "the server restarted and lost the steps that it had not flushed; no message \
                     or started change is among them, so resume the session",
                    ));
                }
            }
        };
        // A refusal changes nothing. After any other failure, what is stored is uncertain.
        if matches!(outcome, Err(ServerError::Postgres(_) | ServerError::Io(_))) {
            self.stop();
        }
        outcome
    }

    /// Takes the lock anew, and returns the head that the server has.
    fn reconnect(&mut self) -> Result<Option<Head>> {
        self.stop();
        let began = Instant::now();
        loop {
            match self.try_reconnect() {
                Err(error)
                    if error.is_disconnect()
                        && !error.is_refusal()
                        && began.elapsed() < RECONNECT_WAIT =>
                {
                    thread::sleep(Duration::from_millis(100));
                }
                outcome => return outcome,
            }
        }
    }

    fn try_reconnect(&mut self) -> Result<Option<Head>> {
        let id = self.id;
        let mut connection = self.server.connect()?;
        let own = if let Stage::Published { epoch } = self.stage { epoch } else { FIRST_EPOCH };
        let stored = |connection: &mut Connection| match rows::session(connection, id)? {
            Some(row) if row.try_get::<_, i64>("epoch")? == own => Ok(Some(rows::head(&row)?)),
            None if !matches!(self.stage, Stage::Published { .. }) => Ok(None),
            _ => Err(taken_over()),
        };
        self.server.version(&mut connection)?;
        stored(&mut connection)?;
        lock::end_lost_holder(&mut connection, id, self.pid)?;
        self.pid = lock::acquire(&mut connection, id)?;
        // Only now is it certain that no statement of the lost connection is still under way.
        let head = stored(&mut connection)?;
        self.connection = Some(connection);
        Ok(head)
    }
}

fn other(cause: &str) -> ServerError {
    io::Error::other(cause).into()
}

pub(crate) fn taken_over() -> ServerError {
    other("this process lost its lock on the session, and another has taken it over")
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(mut connection) = self.connection.take()
            && (!matches!(self.stage, Stage::Spilled) || connection.run("ROLLBACK").is_ok())
            && lock::release(&mut connection).is_ok()
        {
            self.server.give_back(connection);
        }
    }
}
