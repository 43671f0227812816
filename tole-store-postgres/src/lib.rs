//! Keeps tole's sessions in PostgreSQL, so that a team has one audit database and a session
//! outlives the machine that it began on.
//!
//! [`PostgresStore`] is a [`tole_core::Store`], and also runs [SQL](PostgresStore::sql) on the
//! server.
//!
//! ```
//! use tole_core::Store;
//! use tole_store_postgres::PostgresStore;
//!
//! // Nothing connects until the store is used.
//! let store = PostgresStore::new("postgres://ada:hunter2@db.example.com/tole?sslmode=require")?;
//! assert_eq!((store.kind(), store.place()), ("postgres", "database tole on db.example.com:5432"));
//! # Ok::<(), tole_store_postgres::InvalidUrl>(())
//! ```
//!
//! A writer holds an advisory lock on its own connection, so a pooler in between must be in session
//! mode. Every call blocks, and must not be made on a thread that drives an async runtime.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod address;
mod commit;
mod connection;
mod error;
mod lease;
mod lock;
mod migrate;
mod query;
mod removal;
mod rows;
mod store;
mod tls;
mod writer;

pub use error::InvalidUrl;
pub use query::{Query, QueryError};
pub use store::PostgresStore;

/// The version in the table `tole_storage` of the databases that this release writes.
pub const STORAGE_VERSION: u32 = tole_migrations::postgres::MIGRATIONS.len() as u32;
