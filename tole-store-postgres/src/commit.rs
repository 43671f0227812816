//! The statements that write. A commit is one statement, and so one round trip.

use postgres::types::ToSql;
use tole_core::{Digest, Durability, Entry, Facts, Head, SessionId, SessionInfo};

use crate::{
    connection::Connection,
    error::Result,
    rows::{KIND, to_sql},
};

/// Inserts the [`Columns`] in `$2` to `$8` for each row of `head`.
macro_rules! insert_entries {
    () => {
        "INSERT INTO entries SELECT $1, new.* FROM head, unnest($2::bigint[], $3::text[],
             $4::text[], $5::text[], $6::text[], $7::text[], $8::text[]) new"
    };
}

macro_rules! commit {
    ($head:literal) => {
        concat!(
            "WITH head AS (", $head, " AND (SELECT version FROM tole_storage) = $20 RETURNING id),
             added AS (", insert_entries!(), ")
             SELECT CASE WHEN $21 THEN set_config('synchronous_commit', 'off', true) END FROM head"
        )
    };
}

const PUBLISH: &str = commit!(
    "INSERT INTO sessions (id, name, title, workspace, state, created_at, updated_at, seq, hash,
         inherited_before, damage, registers)
     SELECT $1, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19 WHERE true"
);

const EXTEND: &str = commit!(
    "UPDATE sessions SET name = $9, title = $10, workspace = $11, state = $12, created_at = $13,
         updated_at = $14, seq = $15, hash = $16, inherited_before = $17, damage = $18,
         registers = $19
     WHERE id = $1 AND epoch = $22 AND seq = $23 AND hash = $24"
);

/// Entries, a list for each column.
#[derive(Default)]
struct Columns<'a> {
    session: String,
    seq: Vec<i64>,
    id: Vec<String>,
    parent: Vec<Option<String>>,
    at: Vec<&'a str>,
    kind: Vec<&'a str>,
    payload: Vec<&'a str>,
    hash: Vec<String>,
}

impl<'a> Columns<'a> {
    fn of(id: SessionId, entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut columns = Self { session: id.to_string(), ..Self::default() };
        for entry in entries {
            columns.seq.push(to_sql(entry.seq));
            columns.id.push(entry.id.to_string());
            columns.parent.push(entry.parent.map(|parent| parent.to_string()));
            columns.at.push(&entry.at);
            columns.kind.push(&entry.kind);
            columns.payload.push(entry.payload.as_str());
            columns.hash.push(entry.hash.to_string());
        }
        columns
    }

    fn params(&self) -> Vec<&(dyn ToSql + Sync)> {
        let Self { session, seq, id, parent, at, kind, payload, hash } = self;
        vec![session, seq, id, parent, at, kind, payload, hash]
    }
}

/// One commit of a session.
pub(crate) struct Change<'a> {
    pub(crate) id: SessionId,
    /// The epoch and the head that the session must have; `None` to publish a draft.
    pub(crate) from: Option<(i64, &'a Head)>,
    pub(crate) to: &'a Head,
    pub(crate) version: i32,
    pub(crate) durability: Durability,
}

impl Change<'_> {
    /// Returns false, and changes nothing, if the session or the version is not as expected.
    pub(crate) fn send<'e>(
        &self,
        connection: &mut Connection,
        entries: impl IntoIterator<Item = &'e Entry>,
    ) -> Result<bool> {
        let info = SessionInfo::new(self.id, KIND, self.to);
        // These are only shown, and PostgreSQL's text cannot hold a NUL.
        let shown =
            |text: &Option<String>| text.as_ref().map(|text| text.replace('\0', "\u{fffd}"));
        let title = shown(&info.title);
        let workspace = shown(&info.workspace);
        let damage = shown(&info.damage);
        let state = info.state.as_str();
        let seq = to_sql(self.to.seq);
        let hash = self.to.hash.to_string();
        let inherited_before = to_sql(Facts::of(self.to).map_or(0, |facts| facts.inherited_before));
        let registers = serde_json::to_string(&self.to.registers).map_err(std::io::Error::other)?;
        let name = self.to.name();
        let may_wait = self.durability == Durability::Written;
        let from = self.from.map(|(epoch, head)| (epoch, to_sql(head.seq), head.hash.to_string()));

        let columns = Columns::of(self.id, entries);
        let mut params = columns.params();
        params.extend_from_slice(&[
            &name,
            &title,
            &workspace,
            &state,
            &info.created_at,
            &info.updated_at,
            &seq,
            &hash,
            &inherited_before,
            &damage,
            &registers,
            &self.version,
            &may_wait,
        ]);
        if let Some((epoch, seq, hash)) = &from {
            params.extend_from_slice(&[epoch, seq, hash]);
        }
        Ok(connection.row(if from.is_some() { EXTEND } else { PUBLISH }, &params)?.is_some())
    }
}

/// Adds entries of a draft, inside its transaction.
pub(crate) fn insert_entries(
    connection: &mut Connection,
    id: SessionId,
    entries: &[Entry],
) -> Result<()> {
    const INSERT: &str = concat!("WITH head AS (SELECT) ", insert_entries!());
    connection.rows(INSERT, &Columns::of(id, entries).params()).map(drop)
}

pub(crate) fn insert_blob(
    connection: &mut Connection,
    id: SessionId,
    digest: &Digest,
    bytes: &[u8],
) -> Result<()> {
    let insert = "INSERT INTO blobs VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    connection.rows(insert, &[&id.to_string(), &digest.to_string(), &bytes]).map(drop)
}
