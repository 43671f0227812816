//! A chat on a thread of its own: see [`Conversation`].

pub(crate) mod handle;
pub(crate) mod host_tool;
mod mailbox;
pub(crate) mod update;
