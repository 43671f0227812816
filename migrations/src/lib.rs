//! The numbered SQL files of tole's databases, and refinery to [`apply`] them.
//!
//! The files of each database are listed in its module, such as [`sqlite::MIGRATIONS`]. A file that
//! has been released is never edited: a change of the stored form is a new file.
//!
//! # The same tables and views elsewhere
//!
//! To build a second database that answers the same queries, run every file in it and fill
//! `sessions` and `entries`. To query several as one, attach them and unite them name by name.
//! Each part then uses its own indexes.
//!
//! ```
//! use tole_migrations::sqlite;
//!
//! let db = rusqlite::Connection::open_in_memory()?;
//! for migration in sqlite::MIGRATIONS {
//!     db.execute_batch(migration.sql)?;
//! }
//! for name in sqlite::AUDIT_NAMES {
//!     // With more databases: `… UNION ALL SELECT * FROM other.{name}`.
//!     db.execute_batch(&format!("CREATE TEMP VIEW {name} AS SELECT * FROM main.{name}"))?;
//! }
//! let calls: i64 = db.query_row("SELECT count(*) FROM tool_calls", [], |row| row.get(0))?;
//! assert_eq!(calls, 0);
//! # Ok::<(), rusqlite::Error>(())
//! ```
//!
//! Triggers refuse to delete entries while their session has a row, and to delete that row unless
//! the newest row of `removals` names it. A derived copy can drop them.

pub mod postgres;
mod runner;
pub mod sqlite;

pub use runner::{Applied, Database, apply};

/// One numbered file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Migration {
    /// Its name without the extension, such as `V1__tables`.
    pub name: &'static str,
    /// Its text.
    pub sql: &'static str,
}

macro_rules! migration {
    ($folder:literal, $name:literal) => {
        $crate::Migration {
            name: $name,
            sql: include_str!(concat!("../", $folder, "/", $name, ".sql")),
        }
    };
}
pub(crate) use migration;

#[cfg(test)]
mod tests {
    #[test]
    fn every_file_is_listed_under_its_number() {
        let lists =
            [("sqlite", super::sqlite::MIGRATIONS), ("postgres", super::postgres::MIGRATIONS)];
        for (folder, migrations) in lists {
            let files = std::fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR")));
            assert_eq!(files.unwrap().count(), migrations.len(), "{folder}");
            for (number, migration) in (1..).zip(migrations) {
                assert!(migration.name.starts_with(&format!("V{number}__")), "{}", migration.name);
            }
        }
    }
}
