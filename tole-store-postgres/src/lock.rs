//! A session's advisory lock, which the server releases when its connection ends.

use std::{
    thread,
    time::{Duration, Instant},
};

use tole_core::{SessionId, StorageError};

use crate::{connection::Connection, error::Result};

/// Long enough for the server to notice that a holder was killed.
const PATIENCE: Duration = Duration::from_millis(400);

/// The key of the session `$id`. The table's oid keeps the stores in two schemas apart.
macro_rules! key {
    ($id:literal) => {
        concat!("hashtextextended(", $id, ", 'sessions'::regclass::oid::bigint)")
    };
}
pub(crate) use key;

/// A query of the `key` and the holder's `pid` of each lock.
macro_rules! held {
    () => {
        "SELECT classid::bigint << 32 | objid::bigint AS key, pid FROM pg_locks
         WHERE locktype = 'advisory' AND objsubid = 1 AND granted
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    };
}
pub(crate) use held;

/// Takes the lock, and returns the number of the server process that holds it.
pub(crate) fn acquire(connection: &mut Connection, id: SessionId) -> Result<i32> {
    const TRY: &str =
        concat!("SELECT pg_backend_pid() WHERE pg_try_advisory_lock(", key!("$1"), ")");
    let began = Instant::now();
    loop {
        match connection.row(TRY, &[&id.to_string()])? {
            Some(row) => return Ok(row.try_get(0)?),
            None if began.elapsed() > PATIENCE => return Err(StorageError::InUse(id).into()),
            None => thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// Ends the caller's own earlier connection `pid`, if the server has not noticed that it is lost
/// and it still holds the lock.
pub(crate) fn end_lost_holder(connection: &mut Connection, id: SessionId, pid: i32) -> Result<()> {
    const END: &str = concat!(
        "SELECT pg_terminate_backend(pid, 5000) FROM (",
        held!(),
        ") held WHERE pid = $2 AND key = ",
        key!("$1"),
    );
    connection.rows(END, &[&id.to_string(), &pid]).map(drop)
}

pub(crate) fn release(connection: &mut Connection) -> Result<()> {
    connection.run("SELECT pg_advisory_unlock_all()")
}
