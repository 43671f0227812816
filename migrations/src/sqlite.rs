//! The SQLite schema. SQLite 3.37 and later can read it.

use crate::{Migration, migration};

const VIEWS: Migration = migration!("sqlite", "V2__views");

/// Every file, in order. Their count is the storage version.
pub const MIGRATIONS: &[Migration] = &[migration!("sqlite", "V1__tables"), VIEWS];

/// The `application_id` that the first file sets.
pub const APPLICATION_ID: i32 = i32::from_be_bytes(*b"tole");

/// The tables and views that are meant to be queried.
pub const AUDIT_NAMES: &[&str] = &[
    "sessions",
    "entries",
    "messages",
    "tool_calls",
    "approvals",
    "usage",
    "unapproved_destructive",
    "removals",
];

/// SQL that creates the audit views as TEMP views, over whatever the names `entries` (all its
/// columns) and `sessions` (`id` and `inherited_before`) stand for on that connection.
///
/// Without an index like `entries_by_call`, finding a call's result reads much of its session.
pub fn temp_views() -> String {
    VIEWS.sql.replace("CREATE VIEW", "CREATE TEMP VIEW")
}
