use tole_core::{Direction, Limit, find_session};

use super::{LogEntry, SessionSummary, ToleError};
use crate::wiring::Stores;

const PAGE_BYTES: usize = 4 << 20;

/// The sessions under `home`, newest first.
pub fn list_sessions(home: String) -> Result<Vec<SessionSummary>, ToleError> {
    let mut sessions = Vec::new();
    for store in Stores::new(&home)?.all() {
        sessions.extend(store.list()?.into_iter().map(SessionSummary::from));
    }
    sessions.sort_by(|a, b| (&b.updated_at, &b.id).cmp(&(&a.updated_at, &a.id)));
    Ok(sessions)
}

/// Up to `count` entries of a session from the seq `from` on, and fewer if they are large. An
/// empty list means the end. It works while the session is being written.
pub fn read_log(
    home: String,
    session: String,
    from: u64,
    count: u32,
) -> Result<Vec<LogEntry>, ToleError> {
    let stores = Stores::new(&home)?;
    let (store, id) = find_session(&stores.all(), &session)?;
    let limit = Limit { count: count as usize, bytes: PAGE_BYTES };
    let entries = store.read(id)?.entries(from, Direction::Forward, limit)?;
    Ok(entries.into_iter().take(limit.count).map(LogEntry::from).collect())
}
