//! What every [`Store`] must do, as checks that a backend runs from its own tests.
//!
//! They cover what can be seen through the traits. What a kill, a power cut or a full disk does to
//! a backend is for that backend to test.
//!
//! ```
//! use std::collections::HashMap;
//! use tole_core::{MemoryStore, conformance};
//!
//! let mut places = HashMap::<String, MemoryStore>::new();
//! conformance::run(|place| places.entry(place.into()).or_default().clone());
//! ```

// A failed check is a failed test, and the panic's location names it.
#![allow(clippy::unwrap_used)]

/// Lists a module's checks under their names.
macro_rules! checks {
    ($($check:ident),* $(,)?) => {
        pub(super) const CHECKS: &[super::Check] = &[$((stringify!($check), $check)),*];
    };
}

macro_rules! assert_fails {
    ($call:expr, $error:pat $(if $guard:expr)?) => {
        match $call.map(drop) {
            Err($error) $(if $guard)? => {}
            other => panic!("expected {}, got {other:?}", stringify!($error)),
        }
    };
}

mod commits;
mod conversations;
mod sample;
mod sessions;

use std::panic::{self, AssertUnwindSafe};

use crate::Store;

/// A check is given two stores on one place, as two processes would have them.
type Check = (&'static str, fn(&dyn Store, &dyn Store));

/// Runs every check, and panics with the names of those that fail.
///
/// `open` is given the name of a place, made of lower-case letters and underscores. It returns a
/// store that is empty if the name is new, and otherwise another store on the same sessions.
pub fn run<S: Store>(mut open: impl FnMut(&str) -> S) {
    let mut failed = Vec::new();
    for (name, check) in [commits::CHECKS, sessions::CHECKS, conversations::CHECKS].concat() {
        let store = open(name);
        let other = open(name);
        if panic::catch_unwind(AssertUnwindSafe(|| check(&store, &other))).is_err() {
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "the store fails these checks: {}", failed.join(", "));
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use crate::MemoryStore;

    #[test]
    fn the_memory_store_conforms() {
        let mut places = HashMap::<String, MemoryStore>::new();
        super::run(|place| places.entry(place.into()).or_default().clone());
    }

    #[test]
    #[should_panic(expected = "commits_outlive_their_writer")]
    fn a_store_that_shares_nothing_does_not() {
        super::run(|_| MemoryStore::new());
    }
}
