//! What goes into one session comes out again.

use std::ops::ControlFlow;

use super::sample::{add, all, commit_of, json, next, published};
use crate::{
    Digest,
    Direction::{Backward, Forward},
    Durability::{Flushed, Written},
    Entries, Finding, Head, Limit, Record, Seq, SessionId, StorageError, Store,
};

checks![
    commits_outlive_their_writer,
    payloads_keep_their_bytes,
    registers_are_set_and_deleted,
    a_stale_commit_changes_nothing,
    pages_follow_direction_and_limit,
    a_long_session_reads_both_ways,
    a_reader_keeps_its_snapshot,
    blobs_belong_to_their_session,
    compaction_keeps_entries_and_head,
];

fn commits_outlive_their_writer(store: &dyn Store, other: &dyn Store) {
    let id = SessionId::generate();
    let mut storage = store.create(id).unwrap();
    let mut head = Head::default();
    let mut entries = vec![];
    assert_eq!(storage.head(), &head);
    for durability in [Written, Flushed, Flushed, Written] {
        let commit = add(&mut *storage, durability);
        head.apply(&commit);
        entries.extend(commit.entries);
        assert_eq!((storage.head(), &all(&*storage)), (&head, &entries));
    }
    drop(storage);
    let record = other.read(id).unwrap();
    let mut storage = other.open(id).unwrap();
    assert_eq!((record.head(), &all(&*record)), (&head, &entries));
    assert_eq!((storage.head(), &all(&*storage)), (&head, &entries));
    assert!(storage.repairs().is_empty());
    entries.extend(add(&mut *storage, Written).entries);
    assert_eq!(all(&*store.read(id).unwrap()), entries);
}

fn payloads_keep_their_bytes(store: &dyn Store, other: &dyn Store) {
    let large = format!("\"{}\"", "é".repeat(600_000));
    let deep = format!("{}{}", "[".repeat(1500), "]".repeat(1500));
    let payloads = [
        "{ \"b\" : 1.50,\t\"a\":1e400, \"a\":-0 }",
        r#"{"text":"a\u0000b \ud83d \/ \\u0000 '; --","call":"\u0000"}"#,
        "{\"text\":\"数据 🦀 \u{2028} \u{feff} \u{7f}\"}",
        "null",
        "7e0",
        &large,
        &deep,
    ];
    let id = SessionId::generate();
    let mut storage = store.create(id).unwrap();
    let mut entries = Vec::new();
    for (durability, kind) in [(Written, "it's \"ödd\""), (Flushed, "tool_result"), (Written, "")]
    {
        let mut commit = commit_of(storage.head(), (storage.head().seq + 1..).zip(payloads));
        commit.entries.iter_mut().for_each(|entry| entry.kind = kind.into());
        commit.set.insert("fact/it's \"ödd\"".into(), json(payloads[0]));
        commit.set.insert("fact/nul".into(), json(payloads[1]));
        storage.append(&commit, durability).unwrap();
        entries.extend(commit.entries);
    }
    let record = other.read(id).unwrap();
    assert!(all(&*record) == entries, "an entry came back changed");
    assert_eq!(record.head(), storage.head());
}

fn registers_are_set_and_deleted(store: &dyn Store, other: &dyn Store) {
    let id = SessionId::generate();
    let mut storage = store.create(id).unwrap();
    let mut step = |set: &[(&str, &str)], delete: &[&str], durability| {
        let mut commit = commit_of(storage.head(), []);
        commit.set = set.iter().map(|(key, value)| (key.to_string(), json(value))).collect();
        commit.delete = delete.iter().map(|key| key.to_string()).collect();
        storage.append(&commit, durability).unwrap();
    };
    step(&[("op/a", "1"), ("op/b", "2"), ("op/c", "3"), ("op/d", "4")], &[], Written);
    step(&[("op/a", "5")], &["op/b"], Flushed);
    step(&[("op/e", "null")], &["op/c", "op/never"], Written);
    step(&[("op/a", "6")], &["op/a"], Written);

    let registers = [("op/a", "6"), ("op/d", "4"), ("op/e", "null")];
    let registers = registers.map(|(key, value)| (key.to_owned(), json(value))).into();
    let head = Head { seq: 4, hash: Digest::default(), registers };
    let record = other.read(id).unwrap();
    assert_eq!((storage.head(), record.head()), (&head, &head));
    assert_eq!(all(&*record), []);
}

fn a_stale_commit_changes_nothing(store: &dyn Store, other: &dyn Store) {
    let (id, mut storage) = published(store);
    let repeated = add(&mut *storage, Written);
    let head = storage.head().clone();
    let ahead = next(&Head { seq: 7, ..Head::default() });
    let mut standing = commit_of(&head, []);
    standing.seq = head.seq;
    for commit in [repeated, ahead, standing] {
        assert_fails!(storage.append(&commit, Flushed), StorageError::Stale { found: 2, .. });
    }
    assert_eq!((storage.head(), other.read(id).unwrap().head()), (&head, &head));
    add(&mut *storage, Written);
    assert_eq!(all(&*other.read(id).unwrap()).len(), 3);
}

fn pages_follow_direction_and_limit(store: &dyn Store, other: &dyn Store) {
    const LAST: Seq = i64::MAX as Seq;
    let id = SessionId::generate();
    let mut storage = store.create(id).unwrap();
    let mut draft = store.create(SessionId::generate()).unwrap();
    for seqs in [&[2, 3][..], &[], &[7, 9, 10], &[LAST]] {
        let commit = commit_of(storage.head(), seqs.iter().map(|&seq| (seq, "\"12345678\"")));
        storage.append(&commit, Flushed).unwrap();
        draft.append(&commit, Written).unwrap();
    }
    let record = other.read(id).unwrap();
    let any = usize::MAX;
    let cases: [(_, _, _, _, &[Seq]); 13] = [
        (0, Forward, any, any, &[2, 3, 7, 9, 10, LAST]),
        (3, Forward, 2, any, &[3, 7]),
        (4, Forward, 2, any, &[7, 9]),
        (LAST, Forward, 2, any, &[LAST]),
        (LAST + 1, Forward, any, any, &[]),
        (Seq::MAX, Backward, 3, any, &[LAST, 10, 9]),
        (9, Backward, any, any, &[9, 7, 3, 2]),
        (6, Backward, 1, any, &[3]),
        (1, Backward, any, any, &[]),
        (0, Forward, any, 20, &[2, 3]),
        (10, Backward, any, 21, &[10, 9, 7]),
        (0, Forward, any, 0, &[2]),
        (10, Backward, 0, any, &[10]),
    ];
    for record in [&*storage as &dyn Record, &*record, &*draft] {
        for case @ (from, direction, count, bytes, expected) in cases {
            let page = record.entries(from, direction, Limit { count, bytes }).unwrap();
            let seqs: Vec<_> = page.iter().map(|entry| entry.seq).collect();
            assert_eq!(seqs, expected, "{case:?}");
        }
    }
}

fn a_long_session_reads_both_ways(store: &dyn Store, other: &dyn Store) {
    let id = SessionId::generate();
    let payload = format!("\"{}\"", "x".repeat(1200));
    let mut storage = store.create(id).unwrap();
    let mut entries = Vec::new();
    for batch in 0..50 {
        let seqs = (storage.head().seq + 1..).take(batch + 1);
        let commit = commit_of(storage.head(), seqs.map(|seq| (seq, &*payload)));
        storage.append(&commit, if batch == 45 { Flushed } else { Written }).unwrap();
        entries.extend(commit.entries);
        if batch == 44 {
            assert!(all(&*storage) == entries, "a draft's writer cannot read it back");
        }
    }
    drop(storage);
    let record = other.read(id).unwrap();
    assert!(all(&*record) == entries);
    let backward = Entries::new(&*record, Seq::MAX, Backward).map(Result::unwrap);
    assert!(backward.eq(entries.iter().rev().cloned()));

    let mut found = Vec::new();
    let mut keep = |finding| {
        found.push(finding);
        ControlFlow::Continue(())
    };
    other.scan(id, &mut keep).unwrap();
    assert!(found.into_iter().eq(entries.into_iter().map(Finding::Entry)));
    let mut visits = 0;
    let mut stop = |_| {
        visits += 1;
        ControlFlow::Break(())
    };
    other.scan(id, &mut stop).unwrap();
    assert_eq!(visits, 1);
}

fn a_reader_keeps_its_snapshot(store: &dyn Store, other: &dyn Store) {
    let (id, mut storage) = published(store);
    let record = other.read(id).unwrap();
    add(&mut *storage, Written);
    assert_eq!((record.head().seq, all(&*record).len()), (1, 1));
    let newest = record.entries(Seq::MAX, Backward, Limit { count: 1, bytes: 1 }).unwrap();
    assert_eq!(newest[0].seq, 1);
    assert_eq!(all(&*other.read(id).unwrap()).len(), 2);
}

fn blobs_belong_to_their_session(store: &dyn Store, other: &dyn Store) {
    let id = SessionId::generate();
    let mut storage = store.create(id).unwrap();
    let blobs = [vec![], (0..=255).collect(), vec![0; 2 << 20]];
    for bytes in &blobs {
        for _ in 0..2 {
            assert_eq!(storage.put_blob(bytes).unwrap(), Digest::of(bytes));
        }
        assert!(storage.blob(&Digest::of(bytes)).unwrap() == *bytes);
        add(&mut *storage, if bytes.is_empty() { Written } else { Flushed });
    }
    drop(storage);
    let (_, stranger) = published(store);
    for bytes in blobs {
        let digest = Digest::of(&bytes);
        assert!(other.read(id).unwrap().blob(&digest).unwrap() == bytes);
        assert!(other.blob(id, &digest).unwrap() == bytes);
        assert_fails!(stranger.blob(&digest), StorageError::MissingBlob(d) if d == digest);
    }
    assert_fails!(other.blob(id, &Digest::of("absent")), StorageError::MissingBlob(_));
}

fn compaction_keeps_entries_and_head(store: &dyn Store, other: &dyn Store) {
    let (id, mut storage) = published(store);
    let digest = storage.put_blob(b"kept").unwrap();
    for round in 0..20 {
        let head = storage.head();
        let mut commit = if round % 2 == 0 { next(head) } else { commit_of(head, []) };
        commit.set.insert("op/round".into(), json(&round.to_string()));
        storage.append(&commit, Written).unwrap();
    }
    let head = storage.head().clone();
    let entries = all(&*storage);
    let before = other.read(id).unwrap();
    storage.compact().unwrap();
    for record in [&*storage as &dyn Record, &*before, &*other.read(id).unwrap()] {
        assert_eq!((record.head(), &all(record)), (&head, &entries));
        assert_eq!(record.blob(&digest).unwrap(), b"kept");
    }
    assert_fails!(other.open(id), StorageError::InUse(_));
    add(&mut *storage, Flushed);
    drop(storage);
    assert_eq!(all(&*other.open(id).unwrap()).len(), 12);
}
