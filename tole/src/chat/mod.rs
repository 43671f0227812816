//! One conversation with the assistant: see [`Chat`].

pub(crate) mod handle;
mod memory;
mod offer;
mod own_command;
pub(crate) mod pick;
pub(crate) mod released;
pub(crate) mod replay;
pub(crate) mod setup;
pub(crate) mod status;
mod tools;
mod turn;
