//! Slash commands: see [`Command`].

pub(crate) mod error;
mod export;
pub(crate) mod response;
mod run;
pub(crate) mod table;
