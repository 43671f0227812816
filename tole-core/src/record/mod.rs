//! The shapes that every store keeps: entries, commits and the head.

mod commit;
mod digest;
mod entry;
mod error;
mod id;
mod json;
mod read;
mod walk;

pub(crate) use commit::NAME_REGISTER;
pub use commit::{Commit, Head};
pub use digest::Digest;
pub use entry::Entry;
pub use error::StorageError;
pub use id::{CallId, EntryId, InvalidId, Seq, SessionId};
pub use json::Json;
pub use read::{Direction, Limit, Record};
pub use walk::{Branch, Entries, checked_blob, checked_entry};
