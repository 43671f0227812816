//! The simulation, the proof that it can fail, and what the JSONL store costs on its disk.
#![allow(clippy::unwrap_used, missing_docs)]

mod counts;
mod repair;
mod simulation;

use tole_core::{Commit, Digest, Durability, Entry, EntryId, Json, SessionId, Storage};
use tole_crash::{disk::SimDisk, jsonl::HOME};
use tole_store_jsonl::{JsonlStore, simulation::Tuning};

const ID: SessionId = SessionId::from_u128(1);

fn store_on(disk: &SimDisk) -> JsonlStore {
    JsonlStore::simulated(disk.clone(), HOME, Tuning::default())
}

/// Appends one entry of a kind that means nothing to a session.
fn append(storage: &mut dyn Storage, text: &str, durability: Durability) {
    let head = storage.head();
    let mut entry = Entry {
        seq: head.seq + 1,
        id: EntryId::from_u128(u128::from(head.seq) + 1),
        parent: (head.seq > 0).then(|| EntryId::from_u128(head.seq.into())),
        at: "2026-01-01T00:00:00.000Z".into(),
        kind: "note".into(),
        payload: Json::new(&text).unwrap(),
        hash: Digest::default(),
    };
    entry.hash = entry.hash_after(&head.hash);
    let commit =
        Commit { prev_seq: head.seq, seq: entry.seq, entries: vec![entry], ..Commit::default() };
    storage.append(&commit, durability).unwrap();
}
