//! Keeps each session in one JSONL file, with a checksummed commit on each line.
//!
//! [`JsonlStore`] is a [`tole_core::Store`]. What it has flushed survives a power cut; a write that
//! a crash tore is set aside by the next writer; damage to anything else is named by file and line,
//! and left as it is. Opening a session costs the same however long it is.
//!
//! ```
//! use tole_core::{Reply, ScriptedProvider, Session, Store};
//! use tole_store_jsonl::JsonlStore;
//!
//! let home = tempfile::tempdir()?;
//! let store = JsonlStore::new(home.path());
//! let model = ScriptedProvider::new([Reply::text("Hello.")]);
//! let mut session = Session::builder().provider(model).name("first").create(&store)?;
//! session.send("Hi")?;
//!
//! assert_eq!(store.named("first")?, Some(session.id()));
//! assert!(home.path().join(format!("sessions/{}.jsonl", session.id())).is_file());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod blobs;
mod catalogue;
mod cursor;
#[cfg_attr(not(feature = "simulation"), allow(unreachable_pub))]
mod disk;
#[cfg_attr(not(feature = "simulation"), allow(unreachable_pub))]
mod home;
mod line;
mod log;
mod names;
mod reader;
mod removal;
mod removals;
mod rewrite;
mod store;
mod tails;
mod writer;

pub use store::JsonlStore;

/// The version of the stored form that this release writes. An older log is migrated when it is
/// opened to write, and a newer one is refused and left alone.
pub const STORAGE_VERSION: u32 = 1;

/// The seam between the store and its disk. It may change in any release.
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod simulation {
    pub use crate::{
        disk::{Access, Disk, DiskFile, DiskLock, Flush, LockWait, Stat},
        home::Tuning,
    };
}
