use serde_json::json;
use tole_core::{Direction, Limit};

use super::types::{LogEntry, SearchHit, SessionSummary, ToleError};
use crate::config::sessions;

const PAGE_BYTES: usize = 4 << 20;

/// The sessions under `home`, newest first.
pub fn list_sessions(home: String) -> Result<Vec<SessionSummary>, ToleError> {
    let listed = sessions(&home)?.list();
    // A damaged session is listed, and hides no other.
    let found = if listed.found.is_empty() {
        listed.whole().map_err(tole::Error::from)?
    } else {
        listed.found
    };
    Ok(found.into_iter().map(SessionSummary::from).collect())
}

/// Up to `count` entries of a session from the seq `from` on, and fewer if they are large. An
/// empty list means the end. It works while the session is being written.
pub fn read_log(
    home: String,
    session: String,
    from: u64,
    count: u32,
) -> Result<Vec<LogEntry>, ToleError> {
    let sessions = sessions(&home)?;
    let (store, id) = sessions.find(&session)?;
    let limit = Limit { count: count as usize, bytes: PAGE_BYTES };
    let entries = store.read(id)?.entries(from, Direction::Forward, limit)?;
    Ok(entries.into_iter().take(limit.count).map(LogEntry::from).collect())
}

/// At most `limit` messages and tool outputs that hold every word of `text`, the best first.
pub fn search(home: String, text: String, limit: u32) -> Result<Vec<SearchHit>, ToleError> {
    let hits =
        sessions(&home)?.search(&text, limit as usize)?.whole().map_err(tole::Error::from)?;
    let convert = |hit: tole::sessions::Hit| SearchHit {
        session: hit.session.to_string(),
        seq: hit.seq,
        at: hit.at,
        snippet: hit.snippet,
    };
    Ok(hits.into_iter().map(convert).collect())
}

/// The answer to a read-only query over all sessions: a JSON array with an object for each row.
pub fn sql(home: String, query: String) -> Result<String, ToleError> {
    Ok(json!(sessions(&home)?.query(&query)?).to_string())
}
