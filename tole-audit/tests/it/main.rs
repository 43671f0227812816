#![allow(clippy::unwrap_used, missing_docs)]

#[cfg(feature = "sqlite")]
mod docs;
mod export;
mod fork;
#[cfg(feature = "sqlite")]
mod recall;
mod relocate;
mod salvage;
#[cfg(feature = "sqlite")]
mod search;
#[cfg(feature = "sqlite")]
mod sql;
mod support;
mod timeline;
