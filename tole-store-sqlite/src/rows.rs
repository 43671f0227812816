//! Between the core's types and rows.

use std::{error::Error, ops::RangeInclusive};

use rusqlite::{Connection, OptionalExtension, Row, params};
use tole_core::{
    Digest, Direction, Entry, Head, Json, Limit, Seq, SessionId, SessionInfo, StorageError,
};

use crate::error::Result;

pub(crate) const KIND: &str = "sqlite";

type Decoded<T> = std::result::Result<T, Box<dyn Error>>;

/// Where a session's entries and blobs are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tables {
    Published,
    Draft,
}

impl Tables {
    fn prefix(self) -> &'static str {
        match self {
            Self::Published => "",
            Self::Draft => "draft_",
        }
    }
}

/// Any seq above SQLite's largest integer lies beyond every entry.
pub(crate) fn to_sql(seq: Seq) -> i64 {
    seq.try_into().unwrap_or(i64::MAX)
}

fn text<'a>(row: &'a Row, column: usize) -> Decoded<&'a str> {
    Ok(row.get_ref(column)?.as_str()?)
}

fn seq(row: &Row, column: usize) -> Decoded<Seq> {
    Ok(row.get::<_, i64>(column)?.try_into()?)
}

pub(crate) fn damaged(place: impl Into<String>, cause: impl ToString) -> StorageError {
    StorageError::Damaged { place: place.into(), cause: cause.to_string() }
}

pub(crate) fn not_found(id: SessionId) -> StorageError {
    StorageError::NotFound(id.to_string())
}

pub(crate) fn exists(db: &Connection, id: SessionId) -> Result<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM sessions WHERE id = ?1")?.exists([id.to_string()])?)
}

pub(crate) fn named(db: &Connection, name: &str) -> Result<Option<SessionId>> {
    let mut query = db.prepare_cached("SELECT id FROM sessions WHERE name = ?1")?;
    let id: Option<String> = query.query_row([name], |row| row.get(0)).optional()?;
    let parse = |id: String| id.parse().map_err(|e| damaged(format!("session `{name}`"), e));
    Ok(id.map(parse).transpose()?)
}

/// The caller holds a snapshot or the session's lock, so that both queries see the same commit.
pub(crate) fn head(db: &Connection, id: SessionId) -> Result<Head> {
    let session = id.to_string();
    let decode = |row: &Row| -> Decoded<Head> {
        Ok(Head { seq: seq(row, 0)?, hash: text(row, 1)?.parse()?, ..Head::default() })
    };
    let mut query = db.prepare_cached("SELECT seq, hash FROM sessions WHERE id = ?1")?;
    let head = query.query_row([&session], |row| Ok(decode(row))).optional()?;
    let mut head = head.ok_or_else(|| not_found(id))?.map_err(|e| damaged("the head", e))?;

    let mut query = db.prepare_cached("SELECT key, value FROM registers WHERE session = ?1")?;
    let mut rows = query.query([&session])?;
    while let Some(row) = rows.next()? {
        let key = text(row, 0).map_err(|error| damaged("a register's key", error))?;
        let value = json(row, 1).map_err(|error| damaged(format!("register {key}"), error))?;
        head.registers.insert(key.to_owned(), value);
    }
    Ok(head)
}

fn json(row: &Row, column: usize) -> Decoded<Json> {
    Ok(Json::from_text(row.get(column)?)?)
}

/// A row without a valid id is no session that anyone could ask for, and is left out.
pub(crate) fn list(db: &Connection) -> Result<Vec<SessionInfo>> {
    let blank = SessionInfo::new(SessionId::from_u128(0), KIND, &Head::default());
    let decode = |id, row: &Row| -> Decoded<SessionInfo> {
        let mut info = blank.clone();
        info.id = id;
        info.name = row.get(1)?;
        info.title = row.get(2)?;
        info.workspace = row.get(3)?;
        info.state = serde_json::from_value(text(row, 4)?.into())?;
        info.created_at = row.get(5)?;
        info.updated_at = row.get(6)?;
        info.seq = seq(row, 7)?;
        info.hash = text(row, 8)?.parse()?;
        info.damage = row.get(9)?;
        Ok(info)
    };
    let mut query = db.prepare_cached(
        "SELECT id, name, title, workspace, state, created_at, updated_at, seq, hash, damage
         FROM sessions",
    )?;
    let mut rows = query.query([])?;
    let mut list = Vec::new();
    while let Some(row) = rows.next()? {
        if let Some(id) = text(row, 0).ok().and_then(|id| id.parse().ok()) {
            let unreadable = |error| SessionInfo::damaged(id, KIND, &damaged("the head", error));
            list.push(decode(id, row).unwrap_or_else(unreadable));
        }
    }
    Ok(list)
}

/// Rows by their seq, each an entry or the reason why it is none.
pub(crate) type Page = Vec<(i64, std::result::Result<Entry, StorageError>)>;

pub(crate) fn page(
    db: &Connection,
    tables: Tables,
    id: SessionId,
    seqs: RangeInclusive<i64>,
    direction: Direction,
    limit: Limit,
) -> Result<Page> {
    let mut query = db.prepare_cached(&format!(
        "SELECT seq, id, parent, at, kind, payload, hash FROM {}entries
         WHERE session = ?1 AND seq BETWEEN ?2 AND ?3 ORDER BY seq {}",
        tables.prefix(),
        if direction == Direction::Forward { "ASC" } else { "DESC" },
    ))?;
    let mut rows = query.query(params![id.to_string(), seqs.start(), seqs.end()])?;
    let mut page = Page::new();
    let mut bytes = 0;
    loop {
        let row = match rows.next() {
            Ok(Some(row)) => row,
            Err(error) if page.is_empty() => return Err(error.into()),
            // The next page starts at the fault, and reports it.
            Ok(None) | Err(_) => return Ok(page),
        };
        let seq = row.get(0)?;
        let entry = entry(row).map_err(|error| damaged(format!("seq {seq}"), error));
        bytes += entry.as_ref().map_or(0, |entry| entry.payload.as_str().len());
        page.push((seq, entry));
        if page.len() >= limit.count || bytes >= limit.bytes {
            return Ok(page);
        }
    }
}

fn entry(row: &Row) -> Decoded<Entry> {
    Ok(Entry {
        seq: seq(row, 0)?,
        id: text(row, 1)?.parse()?,
        parent: row.get_ref(2)?.as_str_or_null()?.map(str::parse).transpose()?,
        at: row.get(3)?,
        kind: row.get(4)?,
        payload: json(row, 5)?,
        hash: text(row, 6)?.parse()?,
    })
}

/// [`Record::entries`](tole_core::Record::entries) for a session at `head`.
pub(crate) fn entries(
    db: &Connection,
    tables: Tables,
    (id, head): (SessionId, &Head),
    from: Seq,
    direction: Direction,
    limit: Limit,
) -> Result<Vec<Entry>> {
    let seqs = match direction {
        Direction::Forward if from > head.seq => return Ok(Vec::new()),
        Direction::Forward => to_sql(from)..=to_sql(head.seq),
        Direction::Backward => 0..=to_sql(from.min(head.seq)),
    };
    let mut entries = Vec::new();
    for (_, entry) in page(db, tables, id, seqs, direction, limit)? {
        match entry {
            Ok(entry) => entries.push(entry),
            Err(error) if entries.is_empty() => return Err(error.into()),
            Err(_) => break,
        }
    }
    Ok(entries)
}

pub(crate) fn insert_entries(
    db: &Connection,
    tables: Tables,
    id: SessionId,
    entries: &[Entry],
) -> Result<()> {
    let session = id.to_string();
    let prefix = tables.prefix();
    let mut insert =
        db.prepare_cached(&format!("INSERT INTO {prefix}entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)"))?;
    for entry in entries {
        insert.execute(params![
            session,
            to_sql(entry.seq),
            entry.id.to_string(),
            entry.parent.map(|parent| parent.to_string()),
            entry.at,
            entry.kind,
            entry.payload.as_str(),
            entry.hash.to_string(),
        ])?;
    }
    Ok(())
}

pub(crate) fn blob(
    db: &Connection,
    tables: Tables,
    id: SessionId,
    digest: &Digest,
) -> Result<Vec<u8>> {
    let sql =
        format!("SELECT bytes FROM {}blobs WHERE session = ?1 AND digest = ?2", tables.prefix());
    let key = [id.to_string(), digest.to_string()];
    let bytes = db.prepare_cached(&sql)?.query_row(key, |row| row.get(0)).optional()?;
    Ok(bytes.ok_or(StorageError::MissingBlob(*digest))?)
}

pub(crate) fn insert_blob(
    db: &Connection,
    tables: Tables,
    id: SessionId,
    bytes: &[u8],
) -> Result<Digest> {
    let digest = Digest::of(bytes);
    let sql = format!("INSERT OR IGNORE INTO {}blobs VALUES (?, ?, ?)", tables.prefix());
    db.prepare_cached(&sql)?.execute(params![id.to_string(), digest.to_string(), bytes])?;
    Ok(digest)
}
