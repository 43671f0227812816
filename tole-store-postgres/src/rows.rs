//! Reading rows as the core's types.

use std::{error::Error, ops::RangeInclusive};

use postgres::Row;
use tole_core::{
    Digest, Direction, Entry, Head, Json, Limit, Seq, SessionId, SessionInfo, Status, StorageError,
};

use crate::{
    connection::Connection,
    error::Result,
    lock::{held, key},
};

pub(crate) const KIND: &str = "postgres";

pub(crate) type Decoded<T> = std::result::Result<T, Box<dyn Error>>;

/// Any number above the largest `bigint` lies beyond every row.
pub(crate) fn to_sql(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn text<'a>(row: &'a Row, column: &str) -> Decoded<&'a str> {
    Ok(row.try_get(column)?)
}

pub(crate) fn seq(row: &Row) -> Decoded<Seq> {
    Ok(row.try_get::<_, i64>("seq")?.try_into()?)
}

pub(crate) fn damaged(place: impl Into<String>, cause: impl ToString) -> StorageError {
    StorageError::Damaged { place: place.into(), cause: cause.to_string() }
}

pub(crate) fn not_found(id: SessionId) -> StorageError {
    StorageError::NotFound(id.to_string())
}

pub(crate) fn session(connection: &mut Connection, id: SessionId) -> Result<Option<Row>> {
    let query = "SELECT seq, hash, registers, epoch, inherited_before FROM sessions WHERE id = $1";
    connection.row(query, &[&id.to_string()])
}

pub(crate) fn head(session: &Row) -> std::result::Result<Head, StorageError> {
    let decode = || -> Decoded<Head> {
        let registers = serde_json::from_str(text(session, "registers")?)?;
        Ok(Head { seq: seq(session)?, hash: text(session, "hash")?.parse()?, registers })
    };
    decode().map_err(|error| damaged("the head", error))
}

/// A row without a valid id is no session that anyone could ask for, and is left out.
pub(crate) fn list(connection: &mut Connection) -> Result<Vec<SessionInfo>> {
    const LIST: &str = concat!(
        "SELECT id, name, title, workspace, state, created_at, updated_at, seq, hash, damage, ",
        key!("id"),
        " IN (SELECT key FROM (",
        held!(),
        ") held) AS locked FROM sessions",
    );
    let blank = SessionInfo::new(SessionId::from_u128(0), KIND, &Head::default());
    let decode = |id, row: &Row| -> Decoded<SessionInfo> {
        let mut info = blank.clone();
        info.id = id;
        info.name = row.try_get("name")?;
        info.title = row.try_get("title")?;
        info.workspace = row.try_get("workspace")?;
        info.damage = row.try_get("damage")?;
        info.created_at = row.try_get("created_at")?;
        info.updated_at = row.try_get("updated_at")?;
        info.seq = seq(row)?;
        info.hash = text(row, "hash")?.parse()?;
        info.state = match serde_json::from_value(text(row, "state")?.into())? {
            Status::Interrupted if row.try_get("locked")? => Status::Running,
            state => state,
        };
        Ok(info)
    };
    let describe = |row: &Row| {
        let id = text(row, "id").ok()?.parse().ok()?;
        let unreadable = |error| SessionInfo::damaged(id, KIND, &damaged("the head", error));
        Some(decode(id, row).unwrap_or_else(unreadable))
    };
    Ok(connection.rows(LIST, &[])?.iter().filter_map(describe).collect())
}

/// Rows by their seq, each an entry or the reason why it is none.
pub(crate) type Page = Vec<(i64, std::result::Result<Entry, StorageError>)>;

pub(crate) fn page(
    connection: &mut Connection,
    id: SessionId,
    seqs: RangeInclusive<i64>,
    direction: Direction,
    limit: Limit,
) -> Result<Page> {
    // The server knows a payload's size without fetching it, and sends no more than the limit.
    macro_rules! page {
        ($order:literal) => {
            concat!(
                "SELECT * FROM (
                    SELECT seq, id, parent, at, kind, payload, hash,
                        sum(octet_length(payload)) OVER (ORDER BY seq ",
                $order,
                "
                            ROWS UNBOUNDED PRECEDING) - octet_length(payload) AS before
                    FROM (SELECT * FROM entries WHERE session = $1 AND seq BETWEEN $2 AND $3
                          ORDER BY seq ",
                $order,
                " LIMIT $4) counted) sized
                 WHERE before < $5 ORDER BY seq ",
                $order
            )
        };
    }
    let query = if direction == Direction::Forward { page!("ASC") } else { page!("DESC") };
    let count = to_sql(limit.count.max(1));
    let bytes = to_sql(limit.bytes.max(1));
    let rows =
        connection.rows(query, &[&id.to_string(), seqs.start(), seqs.end(), &count, &bytes])?;
    let decode = |row: &Row| {
        let seq = row.try_get("seq")?;
        Ok((seq, entry(row).map_err(|error| damaged(format!("seq {seq}"), error))))
    };
    rows.iter().map(decode).collect()
}

fn entry(row: &Row) -> Decoded<Entry> {
    Ok(Entry {
        seq: seq(row)?,
        id: text(row, "id")?.parse()?,
        parent: row.try_get::<_, Option<&str>>("parent")?.map(str::parse).transpose()?,
        at: row.try_get("at")?,
        kind: row.try_get("kind")?,
        payload: Json::from_text(row.try_get("payload")?)?,
        hash: text(row, "hash")?.parse()?,
    })
}

/// [`Record::entries`](tole_core::Record::entries) for a session at `head`.
pub(crate) fn entries(
    connection: &mut Connection,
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
    for (_, entry) in page(connection, id, seqs, direction, limit)? {
        match entry {
            Ok(entry) => entries.push(entry),
            Err(error) if entries.is_empty() => return Err(error.into()),
            Err(_) => break,
        }
    }
    Ok(entries)
}

pub(crate) fn blob(connection: &mut Connection, id: SessionId, digest: &Digest) -> Result<Vec<u8>> {
    let query = "SELECT bytes FROM blobs WHERE session = $1 AND digest = $2";
    let row = connection.row(query, &[&id.to_string(), &digest.to_string()])?;
    Ok(row.ok_or(StorageError::MissingBlob(*digest))?.try_get(0)?)
}
