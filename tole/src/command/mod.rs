//! Slash commands: see [`Command`].

pub(crate) mod error;
mod export;
#[cfg(feature = "mcp")]
mod prompt;
pub(crate) mod response;
mod run;
pub(crate) mod table;
