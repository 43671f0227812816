//! The shapes that every store keeps: entries, commits and the head.

mod commit;
mod digest;
mod entry;
mod id;
mod json;
mod walk;

pub(crate) use commit::NAME_REGISTER;
pub use commit::{Commit, Head};
pub use digest::Digest;
pub use entry::{Entry, Seq};
pub use id::{CallId, EntryId, InvalidId, SessionId};
pub use json::Json;
pub use walk::{Branch, Entries, checked_blob, checked_entry};
