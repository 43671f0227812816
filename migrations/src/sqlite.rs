//! The SQLite schema. SQLite 3.37 and later can read it.

use crate::{Migration, migration};

/// Every file, in order. Their count is the storage version.
pub const MIGRATIONS: &[Migration] = &[
    migration!("sqlite", "V1__tables"),
    migration!("sqlite", "V2__views"),
    migration!("sqlite", "V3__file_changes"),
    migration!("sqlite", "V4__occurrences"),
];

/// The `application_id` that the first file sets.
pub const APPLICATION_ID: i32 = i32::from_be_bytes(*b"tole");

/// The tables and views that are meant to be queried.
pub const AUDIT_NAMES: &[&str] = &[
    "sessions",
    "entries",
    "messages",
    "tool_calls",
    "file_changes",
    "approvals",
    "usage",
    "occurrences",
    "unapproved_destructive",
    "removals",
];
