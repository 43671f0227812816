//! Keeps all of tole's sessions in one SQLite database, which many processes can write at once and
//! a stock `sqlite3` can audit.
//!
//! [`SqliteStore`] is a [`tole_core::Store`]. The tables and views are in `tole-migrations`.
//!
//! ```
//! use tole_core::{Reply, ScriptedProvider, Session};
//! use tole_store_sqlite::SqliteStore;
//!
//! let folder = tempfile::tempdir()?;
//! let store = SqliteStore::new(folder.path().join("tole.db"));
//! let model = ScriptedProvider::new([Reply::text("Hello.")]);
//! Session::builder().provider(model).create(&store)?.send("Hi")?;
//!
//! let db = rusqlite::Connection::open(store.path())?;
//! let query = "SELECT text FROM messages WHERE role = 'assistant'";
//! assert_eq!(db.query_row(query, [], |row| row.get::<_, String>(0))?, "Hello.");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! While a store is in use, its newest commits are in `tole.db-wal`. They are moved into `tole.db`
//! when it is dropped, or by [`SqliteStore::checkpoint`], and that file is then the whole database.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod connection;
mod draft;
mod error;
mod files;
mod migrate;
mod pool;
mod removal;
mod rows;
mod store;
#[cfg(test)]
mod tests;
mod wal;
mod writer;

pub use store::SqliteStore;

/// The `user_version` of the databases that this release writes.
pub const STORAGE_VERSION: u32 = tole_migrations::sqlite::MIGRATIONS.len() as u32;
