//! The SQLite store, through its public API and through SQL.
#![allow(clippy::unwrap_used, missing_docs)]

mod crashes;
mod files;
mod support;
mod views;

use tole_store_sqlite::SqliteStore;

#[test]
fn the_store_conforms() {
    let folder = tempfile::tempdir().unwrap();
    tole_core::conformance::run(|place| {
        SqliteStore::new(folder.path().join(place).join("tole.db"))
    });
}
