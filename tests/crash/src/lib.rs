//! The proof of tole's first promise: nothing acknowledged is lost, and no effect is repeated.
//!
//! A seed makes a short life of several processes that hold random conversations, through the real
//! [`Session`](tole_core::Session) and a real store. At every step of it the power is cut on a copy
//! of the disk, and a new process must find all that was promised and finish what was begun.
//! [`jsonl::run`] does that on a simulated [`disk`]; [`sqlite::run`] on copies of real files.
//!
//! ```
//! let tally = tole_crash::jsonl::run(7, None)?;
//! assert!(tally.points > 20);
//! # Ok::<(), String>(())
//! ```

mod actors;
mod check;
pub mod disk;
mod host;
pub mod jsonl;
mod ledger;
mod medium;
mod soak;
mod spy;
pub mod sqlite;

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub use soak::{Run, soak};
pub use tole_store_jsonl::simulation::Flush;

/// A broken promise, in words.
pub type Violation = String;

/// A safeguard to take out, to show that the simulation notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The disk ignores the JSONL store's flushes of this kind.
    Skip(Flush),
    /// The store ignores the session's wish to flush an entry of this kind.
    Unflushed(&'static str),
    /// A writer trusts unvouched lines to be on the disk.
    TrustCache,
}

/// What a run went through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The crashes after which all was checked.
    pub points: u64,
    /// How often each thing of note happened, to show that the run reached it.
    pub seen: BTreeMap<String, u64>,
}

impl Tally {
    /// Adds another run.
    pub fn add(&mut self, other: Self) {
        self.points += other.points;
        for (what, count) in other.seen {
            *self.seen.entry(what).or_default() += count;
        }
    }

    fn note(&mut self, what: impl Into<String>) {
        *self.seen.entry(what.into()).or_default() += 1;
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
