//! The sessions of one home, in all of its stores: see [`Sessions`].

mod chats;
mod checkpoint;
mod erase;
pub(crate) mod error;
mod handle;
mod home;
mod intent;
mod kind;
mod manage;
#[cfg(feature = "sqlite")]
mod query;
mod recent;
mod recovery;
mod remains;
mod verify;
mod view;

pub use checkpoint::{Checkpoint, SinceCheckpoint};
pub use erase::Erased;
pub use error::SessionsError;
pub use handle::{Sessions, SessionsBuilder};
pub use home::SessionsEvent;
pub use kind::{StoreKind, UnknownStore};
pub use manage::Moved;
#[cfg(feature = "sqlite")]
pub use query::RowSink;
pub use remains::Remainder;
#[cfg(feature = "sqlite")]
pub use tole_audit::Hit;
pub use tole_audit::{Error as AuditError, Partial};
pub use verify::Check;
