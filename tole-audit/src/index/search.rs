//! Full-text search. The index holds words alone; a snippet comes from the session itself.

use std::{
    collections::{HashSet, VecDeque},
    ops::Range,
    panic::resume_unwind,
    thread,
};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tole_core::{
    Entry, Payload, Seq, SessionId, SessionInfo, StorageError, checked_entry, payload::Notice,
};

use super::{
    database::SEARCH_FILE,
    handle::Index,
    refresh::{KEPT_MOVING, LISTINGS_MAX, Mirror, Target, session_id},
    words::{each_word, spaced},
};
use crate::{error::Error, partial::Partial, removal::SEARCH_TOOL};

/// The comment takes part in the file's version: change it when the words of an entry change.
pub(super) const SCHEMA: &str = "
    -- words, first edition
    CREATE TABLE texts (id INTEGER PRIMARY KEY, session INTEGER NOT NULL, seq INTEGER NOT NULL);
    CREATE INDEX texts_by_session ON texts (session);
    CREATE VIRTUAL TABLE words USING fts5(
        text, content = '', contentless_delete = 1, tokenize = 'ascii');";
/// Ranking every match of a common word takes longer than anyone would wait.
const RANKED_MAX: usize = 2000;
const SELECT: &str = "
    SELECT c.id, t.seq
    FROM (SELECT id, score
          FROM (SELECT rowid AS id, bm25(words) AS score FROM words WHERE words MATCH ?1
                ORDER BY rowid DESC LIMIT ?2)
          ORDER BY score, id DESC LIMIT ?3) best
    JOIN texts t ON t.id = best.id JOIN cursors c ON c.key = t.session
    ORDER BY best.score, best.id DESC";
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
}

impl Hit {
    /// A hit that something other than the index found, with the words of `text` marked in it.
    pub fn new(session: SessionId, seq: Seq, snippet: String, text: &str) -> Self {
        let matches = matches(&snippet, &phrases(text), usize::MAX);
        Self { session, name: None, seq, at: String::new(), kind: String::new(), snippet, matches }
    }
}

impl Index {
    /// Brings the index up to date, and finds at most `limit` entries that hold every word of
    /// `text`, the best first. Only the newest 2,000 matches are ranked.
    ///
    /// No character is syntax. What is typed without a space, such as `main.rs`, must occur in
    /// that order. An entry that fails its hash is never returned.
    pub fn search(&self, text: &str, limit: usize) -> Result<Partial<Vec<Hit>>, Error> {
        if text.len() > QUERY_BYTES_MAX {
            return Err(Error::Query(format!("a search takes at most {QUERY_BYTES_MAX} bytes")));
        }
        let phrases = phrases(text);
        if phrases.is_empty() {
            return Ok(Partial::default());
        }
        let query: String = phrases.iter().flat_map(|phrase| ["\"", phrase, "\" "]).collect();

        let mut listings = 0;
        loop {
            listings += 1;
            let Ranking { sessions, places, mut outrun, mut missing } = self.rank(&query, limit)?;
            let mut found = Vec::new();
            for (id, seq) in places {
                let Some(info) = sessions.iter().find(|info| info.id == id) else { continue };
                match self.hit(info, seq, &phrases) {
                    Ok(hit) => found.extend(hit),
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
    fn rank(&self, query: &str, limit: usize) -> Result<Ranking, Error> {
        let rank = |db: &Connection| -> rusqlite::Result<Vec<Place>> {
            let bounds = (query, RANKED_MAX as i64, limit.min(RANKED_MAX) as i64);
            let read = |row: &rusqlite::Row<'_>| {
                Ok((session_id(row.get(0)?), row.get::<_, i64>(1)?.cast_unsigned()))
            };
            db.prepare(SELECT)?.query_map(bounds, read)?.collect()
        };
        let _lock = self.lock()?;
        thread::scope(|scope| {
            let lister = thread::Builder::new().spawn_scoped(scope, || self.list());
            let mut lister = Some(lister.map_err(|error| self.failed(error))?);
            let mut listed = Partial::default();
            let (places, refreshed) = self.with_file(SEARCH_FILE, SCHEMA, |db| {
                let places = rank(db)?;
                if let Some(lister) = lister.take() {
                    listed = lister.join().unwrap_or_else(|panic| resume_unwind(panic));
                }
                let refreshed = self.refresh::<Words>(db, &listed.found)?;
                Ok((if refreshed.changed { rank(db)? } else { places }, refreshed))
            })?;
            let missing = [listed.missing, refreshed.missing].concat();
            Ok(Ranking { sessions: listed.found, places, outrun: refreshed.outrun, missing })
        })
    }

    fn hit(
        &self,
        info: &SessionInfo,
        seq: Seq,
        phrases: &[String],
    ) -> Result<Option<Hit>, StorageError> {
        let Some(store) = self.store(&info.store) else { return Ok(None) };
        let entry = checked_entry(&*store.read(info.id)?, seq)?;
        let Some(text) = searchable(&entry) else { return Ok(None) };
        let snippet = snippet(&text, phrases);
        let matches = matches(&snippet, phrases, usize::MAX);
        let Entry { at, kind, .. } = entry;
        Ok(Some(Hit { session: info.id, name: info.name.clone(), seq, at, kind, snippet, matches }))
    }
}

/// The best matches, and the list of sessions that the index held when it found them.
struct Ranking {
    sessions: Vec<SessionInfo>,
    places: Vec<Place>,
    outrun: bool,
    missing: Vec<String>,
}

fn phrases(text: &str) -> Vec<String> {
    text.split_whitespace().map(spaced).filter(|phrase| !phrase.is_empty()).collect()
}

fn searchable(entry: &Entry) -> Option<String> {
    if !matches!(&*entry.kind, "user" | "assistant" | "tool_result" | "event") {
        return None;
    }
    match entry.read().ok()? {
        Payload::User(user) => Some(user.text),
        Payload::Assistant(reply) => Some(reply.text),
        // Each search would otherwise find the results of the one before it.
        Payload::ToolResult(result) if result.tool != SEARCH_TOOL => Some(result.output),
        Payload::Notice(Notice::Note { text }) => Some(text),
        _ => None,
    }
}

/// The first `count_max` places of any of `phrases`, joined where they touch.
fn matches(text: &str, phrases: &[String], count_max: usize) -> Vec<Range<usize>> {
    let phrases: HashSet<Vec<&str>> =
        phrases.iter().map(|phrase| phrase.split_terminator(' ').collect()).collect();
    let longest = phrases.iter().map(Vec::len).max().unwrap_or(1);
    let mut recent = VecDeque::<(String, usize)>::new();
    let mut found: Vec<Range<usize>> = Vec::new();
    each_word(text, |word, place| {
        if found.len() >= count_max {
            return;
        }
        if recent.len() == longest {
            recent.pop_front();
        }
        recent.push_back((word.to_owned(), place.start));
        let start_of = |phrase: &Vec<&str>| {
            let first = recent.len().checked_sub(phrase.len())?;
            let fits = recent.range(first..).map(|(word, _)| word).eq(phrase);
            fits.then(|| recent[first].1)
        };
        if let Some(mut start) = phrases.iter().filter_map(start_of).min() {
            while let Some(before) = found.pop_if(|before| before.end >= start) {
                start = start.min(before.start);
            }
            found.push(start..place.end);
        }
    });
    found
}

fn snippet(text: &str, phrases: &[String]) -> String {
    let first = matches(text, phrases, 1).pop().unwrap_or_default();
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

struct Words;

impl Mirror for Words {
    fn clear(db: &Connection, session: &Target) -> rusqlite::Result<()> {
        let words = "DELETE FROM words WHERE rowid IN (SELECT id FROM texts WHERE session = ?1)";
        db.execute(words, [session.key])?;
        db.execute("DELETE FROM texts WHERE session = ?1", [session.key]).map(drop)
    }

    fn add(db: &Connection, session: &Target, entry: &Entry) -> rusqlite::Result<()> {
        let words = spaced(&searchable(entry).unwrap_or_default());
        if !words.is_empty() {
            let id = db
                .prepare_cached("INSERT INTO texts (session, seq) VALUES (?1, ?2)")?
                .insert((session.key, entry.seq.cast_signed()))?;
            db.prepare_cached("INSERT INTO words (rowid, text) VALUES (?1, ?2)")?
                .execute((id, words))?;
        }
        Ok(())
    }
}
