//! Seeded properties of the log's reader.

use std::{fs, ops::ControlFlow};

use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed, TestRunner},
};
use tole_core::{
    Commit, Digest, Direction, Durability, Entries, Entry, EntryId, Finding, Json, Limit,
    SessionId, StorageError, Store,
};
use tole_store_jsonl::JsonlStore;

use crate::support::Chat;

fn runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(1);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

/// Replaces a stretch of the log with zeros, noise, line feeds, or another stretch of it.
fn splice(log: &mut Vec<u8>, (at, len, kind, from): (Index, usize, u8, Index)) {
    let stretch = |start: usize| start..log.len().min(start + len);
    let target = stretch(at.index(log.len() + 1));
    let source = stretch(from.index(log.len() + 1));
    let filling = match kind {
        0 => Vec::new(),
        1 => vec![0; target.len()],
        2 => vec![b'\n'; target.len()],
        3 => log[target.clone()].iter().map(|byte| byte ^ (1 << (len % 8))).collect(),
        _ => log[source].to_vec(),
    };
    log.splice(target, filling);
}

#[test]
fn a_mangled_log_gives_its_true_entries_or_an_error() {
    let chat = Chat::of(&["one", "two", "three"]);
    let sound = chat.text().into_bytes();
    let findings = chat.findings();
    let len = prop_oneof![1..3_usize, 1..2000_usize];
    let edits = vec((any::<Index>(), len, 0..5_u8, any::<Index>()), 1..4);
    let check = |edits: Vec<_>| {
        let mut log = sound.clone();
        edits.into_iter().for_each(|edit| splice(&mut log, edit));
        fs::write(chat.path(), &log).unwrap();

        let mut scanned = Vec::new();
        let mut is_damaged = false;
        let scan = chat.store.scan(chat.id, &mut |finding| {
            is_damaged |= matches!(finding, Finding::Damage { .. });
            scanned.extend(matches!(finding, Finding::Entry(_)).then_some(finding));
            ControlFlow::Continue(())
        });
        prop_assert!(scanned.iter().all(|entry| findings.contains(entry)));
        match chat.store.read(chat.id) {
            Ok(record) => {
                let entries = Entries::new(&*record, 0, Direction::Forward);
                let read: Vec<_> = entries.map(|entry| Finding::Entry(entry.unwrap())).collect();
                prop_assert!(!is_damaged && findings.starts_with(&read) && read == scanned);
            }
            Err(StorageError::Damaged { .. }) => prop_assert!(is_damaged),
            Err(_) => prop_assert!(scan.is_err()),
        }
        Ok(())
    };
    runner(600).run(&edits, check).unwrap();
}

#[test]
fn a_search_by_seq_agrees_with_a_list() {
    let home = tempfile::tempdir().unwrap();
    let store = JsonlStore::new(home.path());
    let size = prop_oneof![8 => 0..300_usize, 2 => 3000..9000_usize, 1 => Just(70_000)];
    // Each commit has entries, given by the gap before them and their size, or has none.
    let commits = vec(vec((1..3_u64, size), 0..3), 1..40);
    let check = |commits: Vec<Vec<(u64, usize)>>| {
        let mut storage = store.create(SessionId::generate()).unwrap();
        let mut all = Vec::new();
        for shapes in commits {
            let prev_seq = storage.head().seq;
            let mut commit = Commit { prev_seq, seq: prev_seq, ..Commit::default() };
            for (gap, size) in shapes {
                commit.seq += gap;
                commit.entries.push(Entry {
                    seq: commit.seq,
                    id: EntryId::from_u128(commit.seq.into()),
                    parent: None,
                    at: String::new(),
                    kind: "note".into(),
                    payload: Json::from_text(format!("\"{}\"", "x".repeat(size))).unwrap(),
                    hash: Digest::default(),
                });
            }
            commit.seq = commit.seq.max(prev_seq + 1);
            storage.append(&commit, Durability::Written).unwrap();
            all.extend(commit.entries.iter().map(|entry| entry.seq));
        }
        for from in (0..storage.head().seq + 3).step_by(3) {
            let page = |direction| {
                let page = storage.entries(from, direction, Limit { count: 2, bytes: usize::MAX });
                page.unwrap().iter().map(|entry| entry.seq).collect::<Vec<_>>()
            };
            let below = all.iter().rev().copied();
            let above = all.iter().copied();
            let below: Vec<_> = below.filter(|seq| *seq <= from).take(2).collect();
            let above: Vec<_> = above.filter(|seq| *seq >= from).take(2).collect();
            prop_assert_eq!((page(Direction::Backward), page(Direction::Forward)), (below, above));
        }
        Ok(())
    };
    runner(12).run(&commits, check).unwrap();
}
