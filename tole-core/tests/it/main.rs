//! The core through its public API, on the in-memory store.
#![allow(clippy::unwrap_used)]

mod doors;
mod flushes;
mod gate;
mod record;
mod recovery;
mod rig;
mod rules;
mod secrets;
mod summaries;
mod turns;
mod windows;
