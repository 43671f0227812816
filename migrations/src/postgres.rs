//! The PostgreSQL schema, for version 14 and later. Its audit views have the names, columns and
//! rows of [SQLite's](crate::sqlite::AUDIT_NAMES).

use crate::{Migration, migration};

/// Every file, in order. Their count is the storage version.
pub const MIGRATIONS: &[Migration] = &[
    migration!("postgres", "V1__tables"),
    migration!("postgres", "V2__views"),
    migration!("postgres", "V3__file_changes"),
    migration!("postgres", "V4__occurrences"),
];
