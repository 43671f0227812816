#![allow(clippy::unwrap_used, missing_docs)]
#![cfg(unix)]

mod change;
mod documents;
mod fetch;
mod instructions;
#[cfg(feature = "mcp")]
mod mcp;
mod memory;
mod programs;
mod read;
mod snapshots;
mod support;
mod undo;
mod web_search;
