//! Removing a session, and the record of it.

use tole_core::{Removal, StorageError};

use crate::{
    connection::Connection,
    error::Result,
    rows::{Decoded, damaged, not_found, text},
};

pub(crate) fn delete(connection: &mut Connection, removal: &Removal) -> Result<()> {
    let session = removal.id.to_string();
    let hash = removal.hash.map(|hash| hash.to_string());
    let mut transaction = connection.client.transaction()?;
    let query = "SELECT hash = coalesce($2, hash) FROM sessions WHERE id = $1";
    let row = transaction.query_opt(query, &[&session, &hash])?;
    if !row.ok_or_else(|| not_found(removal.id))?.try_get::<_, bool>(0)? {
        return Err(StorageError::Changed(removal.id).into());
    }
    // The triggers allow no other order.
    let record = "INSERT INTO removals VALUES ($1, $2, $3, $4)";
    transaction.execute(record, &[&session, &removal.at, &hash, &removal.moved_to])?;
    for rows in ["sessions WHERE id", "entries WHERE session", "blobs WHERE session"] {
        transaction.execute(&format!("DELETE FROM {rows} = $1"), &[&session])?;
    }
    Ok(transaction.commit()?)
}

pub(crate) fn list(connection: &mut Connection) -> Result<Vec<Removal>> {
    let decode = |row| -> Decoded<Removal> {
        Ok(Removal {
            id: text(row, "session")?.parse()?,
            at: row.try_get("at")?,
            hash: row.try_get::<_, Option<&str>>("hash")?.map(str::parse).transpose()?,
            moved_to: row.try_get("moved_to")?,
        })
    };
    let rows =
        connection.rows("SELECT session, at, hash, moved_to FROM removals ORDER BY number", &[])?;
    Ok(rows.iter().map(decode).collect::<Decoded<_>>().map_err(|e| damaged("a removal", e))?)
}
