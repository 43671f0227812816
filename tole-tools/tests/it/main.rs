#![allow(clippy::unwrap_used, missing_docs)]
#![cfg(unix)]

mod change;
mod fetch;
mod instructions;
#[cfg(feature = "mcp")]
mod mcp;
mod programs;
mod read;
mod snapshots;
mod support;
mod undo;
