//! The JSONL store on real files. Power cuts are in `tole-crash`.
#![allow(clippy::unwrap_used, missing_docs)]

mod damage;
mod files;
mod properties;
mod support;

use tole_store_jsonl::JsonlStore;

#[test]
fn the_store_conforms() {
    let folder = tempfile::tempdir().unwrap();
    tole_core::conformance::run(|place| JsonlStore::new(folder.path().join(place)));
}
