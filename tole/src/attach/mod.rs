//! From what a person or a script wrote to a message, with the files that it names.

pub(crate) mod composer;
pub(crate) mod error;
pub(crate) mod input;
pub(crate) mod mention;
#[cfg(feature = "mcp")]
pub(crate) mod resource;
