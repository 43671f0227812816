//! Full-text search. The index holds words alone; a snippet comes from the session itself.

use std::{ops::Range, panic::resume_unwind, thread};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tole_core::{Entry, Seq, SessionId, SessionInfo, StorageError, checked_entry};

use super::{
    database::SEARCH_FILE,
    handle::Index,
    refresh::{KEPT_MOVING, LISTINGS_MAX, Mirror, Target, session_id},
    said::{Said, said},
    terms::{Terms, columns},
};
use crate::{error::Error, listing::Listing, partial::Partial, period::Period};

/// The comment takes part in the file's version: change it when the words of an entry change.
pub(super) const SCHEMA: &str = "
    -- words, third edition
    CREATE TABLE texts (
        id INTEGER PRIMARY KEY, session INTEGER NOT NULL, seq INTEGER NOT NULL, at TEXT NOT NULL);
    CREATE INDEX texts_by_session ON texts (session);
    CREATE VIRTUAL TABLE words USING fts5(
        stems, forms, content = '', contentless_delete = 1, tokenize = 'ascii');";
const SELECT: &str = "
    SELECT c.id, t.seq
    FROM (SELECT rowid AS id, bm25(words) AS score FROM words
          WHERE words MATCH ?1
              AND (?5 OR (SELECT at >= ?3 AND at < ?4 FROM texts WHERE id = words.rowid))
              AND (?6 = '[]' OR (SELECT store FROM texts JOIN cursors ON key = session
                      WHERE texts.id = words.rowid) NOT IN (SELECT value FROM json_each(?6)))
          ORDER BY score, id DESC LIMIT ?2) best
    JOIN texts t ON t.id = best.id JOIN cursors c ON c.key = t.session
    ORDER BY best.score, best.id DESC";
const HITS_MAX: usize = 10_000;
const QUERY_BYTES_MAX: usize = 1000;
const SNIPPET_BYTES: usize = 200;
const LEAD_BYTES: usize = 60;

type Place = (SessionId, Seq);

/// An entry that a search found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hit {
    /// Its session.
    pub session: SessionId,
    /// The session's name.
    pub name: Option<String>,
    /// Its seq.
    pub seq: Seq,
    /// Its time.
    pub at: String,
    /// Its kind.
    pub kind: String,
    /// The text around the match, on one line.
    pub snippet: String,
    /// The bytes of `snippet` that match.
    pub matches: Vec<Range<usize>>,
    /// It holds only some of the words.
    pub partial: bool,
    #[serde(skip)]
    pub(super) untrusted: bool,
}

impl Index {
    /// [`search_in`](Self::search_in) all time.
    pub fn search(&self, text: &str, limit: usize) -> Result<Partial<Vec<Hit>>, Error> {
        self.search_in(text, &Period::default(), limit)
    }

    /// Brings the index up to date, and finds at most `limit` entries that hold every word of
    /// `text`, the best first. If none does and there are three words or more, it finds those that
    /// hold some.
    ///
    /// A word also finds its other English forms, and the words that start with it. No character is
    /// syntax. What is typed without a space, such as `main.rs`, must occur in that order. An entry
    /// that fails its hash is never returned.
    pub fn search_in(
        &self,
        text: &str,
        period: &Period,
        limit: usize,
    ) -> Result<Partial<Vec<Hit>>, Error> {
        if text.len() > QUERY_BYTES_MAX {
            return Err(Error::Query(format!("a search takes at most {QUERY_BYTES_MAX} bytes")));
        }
        let terms = Terms::new(text);
        if terms.is_empty() {
            return Ok(Partial::default());
        }
        let mut listings = 0;
        loop {
            listings += 1;
            let Ranking { sessions, places, partial, mut outrun, mut missing } =
                self.rank(&terms, period, limit)?;
            let shown = terms.telling().filter(|_| partial).unwrap_or_else(|| terms.clone());
            let mut found = Vec::new();
            for (id, seq) in places {
                let Some(info) = sessions.iter().find(|info| info.id == id) else { continue };
                match self.hit(info, seq, &shown) {
                    Ok(hit) => found.extend(hit.map(|hit| Hit { partial, ..hit })),
                    Err(StorageError::NotFound(_)) => outrun = true,
                    Err(cause) => missing
                        .push(format!("a match at seq {seq} of session {id} is left out: {cause}")),
                }
            }
            if outrun && listings < LISTINGS_MAX {
                continue;
            }
            missing.extend(outrun.then(|| KEPT_MOVING.into()));
            return Ok(Partial { found, missing });
        }
    }

    /// Listing many sessions takes about as long as ranking a common word. So the two overlap, and
    /// the ranking is repeated only if the list shows that the index was behind.
    fn rank(&self, terms: &Terms, period: &Period, limit: usize) -> Result<Ranking, Error> {
        let is_all_time = *period == Period::default();
        let find = |db: &Connection, query: &str, unlisted: &str| -> rusqlite::Result<Vec<Place>> {
            let limit = limit.min(HITS_MAX) as i64;
            let bounds = (query, limit, period.since(), period.until(), is_all_time, unlisted);
            let read = |row: &rusqlite::Row<'_>| {
                Ok((session_id(row.get(0)?), row.get::<_, i64>(1)?.cast_unsigned()))
            };
            db.prepare(SELECT)?.query_map(bounds, read)?.collect()
        };
        let rank = |db: &Connection, unlisted: &[String]| {
            all_or_some(terms, |query| find(db, query, &serde_json::json!(unlisted).to_string()))
        };
        let _lock = self.lock()?;
        thread::scope(|scope| {
            let lister = thread::Builder::new().spawn_scoped(scope, || self.list());
            let mut lister = Some(lister.map_err(|error| self.failed(error))?);
            let mut listed = Listing::default();
            let ((places, partial), refreshed) = self.with_file(SEARCH_FILE, SCHEMA, |db| {
                let places = rank(db, &[])?;
                if let Some(lister) = lister.take() {
                    listed = lister.join().unwrap_or_else(|panic| resume_unwind(panic));
                }
                let refreshed = self.refresh::<Words>(db, &listed.sessions, &listed.unlisted)?;
                let stands = !refreshed.changed && listed.unlisted.is_empty();
                Ok((if stands { places } else { rank(db, &listed.unlisted)? }, refreshed))
            })?;
            if refreshed.needs_purge {
                self.purge_words(None)?;
            }
            let missing = [listed.missing(), refreshed.missing].concat();
            Ok(Ranking {
                sessions: listed.sessions,
                places,
                partial,
                outrun: refreshed.outrun,
                missing,
            })
        })
    }

    fn hit(
        &self,
        info: &SessionInfo,
        seq: Seq,
        terms: &Terms,
    ) -> Result<Option<Hit>, StorageError> {
        let Some(store) = self.store(&info.store) else { return Ok(None) };
        let record = store.read(info.id)?;
        let entry = checked_entry(&*record, seq)?;
        let Some(Said { text, untrusted }) = said(&entry, Some(&*record)) else { return Ok(None) };
        let snippet = snippet(&text, terms);
        let matches = terms.matches(&snippet, usize::MAX);
        let Entry { at, kind, .. } = entry;
        Ok(Some(Hit {
            session: info.id,
            name: info.name.clone(),
            seq,
            at,
            kind,
            snippet,
            matches,
            partial: false,
            untrusted,
        }))
    }
}

/// The best matches, and the list of sessions that the index held when it found them.
struct Ranking {
    sessions: Vec<SessionInfo>,
    places: Vec<Place>,
    partial: bool,
    outrun: bool,
    missing: Vec<String>,
}

/// Runs `find` with the query for every term, and if that finds nothing, with the one for some.
/// Returns whether it came to that.
fn all_or_some<T>(
    terms: &Terms,
    find: impl Fn(&str) -> rusqlite::Result<Vec<T>>,
) -> rusqlite::Result<(Vec<T>, bool)> {
    let found = find(&terms.all())?;
    match terms.telling().filter(|_| found.is_empty()) {
        Some(telling) => Ok((find(&telling.any())?, true)),
        None => Ok((found, false)),
    }
}

/// The positions of the `lines` that fit `text` best, as a search of the index would rank them.
pub(super) fn best_lines(
    lines: &[String],
    text: &str,
    limit: usize,
) -> rusqlite::Result<Vec<usize>> {
    let terms = Terms::new(text);
    if lines.is_empty() || terms.is_empty() {
        return Ok(Vec::new());
    }
    let db = Connection::open_in_memory()?;
    db.execute_batch(&format!("BEGIN; {SCHEMA}"))?;
    for (position, line) in lines.iter().enumerate() {
        add_words(&db, position as i64, line)?;
    }
    let select =
        "SELECT rowid FROM words WHERE words MATCH ?1 ORDER BY bm25(words), rowid DESC LIMIT ?2";
    let find = |query: &str| {
        let position = |row: &rusqlite::Row<'_>| Ok(row.get::<_, i64>(0)? as usize);
        db.prepare(select)?.query_map((query, limit as i64), position)?.collect()
    };
    Ok(all_or_some(&terms, find)?.0)
}

fn add_words(db: &Connection, id: i64, text: &str) -> rusqlite::Result<()> {
    let (stems, forms) = columns(text);
    let mut insert =
        db.prepare_cached("INSERT INTO words (rowid, stems, forms) VALUES (?1, ?2, ?3)")?;
    insert.execute((id, stems, forms)).map(drop)
}

fn snippet(text: &str, terms: &Terms) -> String {
    let first = terms.first_match(text);
    let mut start = text.ceil_char_boundary(first.start.saturating_sub(LEAD_BYTES));
    let mut end = text.floor_char_boundary(start + SNIPPET_BYTES);
    // Cut between words, where the script has spaces.
    if start > 0 {
        start += text[start..first.start].find(char::is_whitespace).unwrap_or(0);
    }
    if end < text.len() && first.end < end {
        end = text[first.end..end].rfind(char::is_whitespace).map_or(end, |at| first.end + at);
    }
    let words: Vec<_> = text[start..end].split_whitespace().collect();
    let dots = |cut: bool| if cut { "…" } else { "" };
    [dots(start > 0), &words.join(" "), dots(end < text.len())].concat()
}

pub(super) struct Words;

impl Mirror for Words {
    fn clear(db: &Connection, session: &Target) -> rusqlite::Result<()> {
        let words = "DELETE FROM words WHERE rowid IN (SELECT id FROM texts WHERE session = ?1)";
        db.execute(words, [session.key])?;
        db.execute("DELETE FROM texts WHERE session = ?1", [session.key]).map(drop)
    }

    fn add(db: &Connection, session: &Target, entry: &Entry) -> rusqlite::Result<()> {
        let Some(Said { text, .. }) = said(entry, session.record) else { return Ok(()) };
        let id = db
            .prepare_cached("INSERT INTO texts (session, seq, at) VALUES (?1, ?2, ?3)")?
            .insert((session.key, entry.seq.cast_signed(), &entry.at))?;
        add_words(db, id, &text)
    }
}
