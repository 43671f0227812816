#![allow(clippy::unwrap_used, missing_docs)]

#[cfg(feature = "sqlite")]
mod docs;
mod export;
mod fork;
mod relocate;
mod salvage;
#[cfg(feature = "sqlite")]
mod search;
#[cfg(feature = "sqlite")]
mod sql;
mod support;
mod timeline;
