//! Asks the record of the other examples what ran, who allowed it, and whether it is intact.

use std::sync::Arc;

use tole_audit::{Index, csv_line};
use tole_core::{Store, verify};
use tole_store_jsonl::JsonlStore;
use tole_store_sqlite::SqliteStore;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let database = "assistant-data/tole.db";
    let stores: Vec<Arc<dyn Store>> =
        vec![Arc::new(JsonlStore::new("assistant-data")), Arc::new(SqliteStore::new(database))];
    for store in &stores {
        for session in store.list()? {
            let sound = verify(&**store, session.id, None)?.is_sound();
            println!("{}: sound={sound}", session.title.unwrap_or_default());
        }
    }

    let index = Index::new("assistant-data/index", stores).database(database);
    let sql = index.sql()?;
    sql.query("SELECT tool, risk, decided_by, status FROM tool_calls ORDER BY at")?.each_row(
        |row| {
            println!("{}", csv_line(&row));
            Ok(())
        },
    )?;
    Ok(())
}
