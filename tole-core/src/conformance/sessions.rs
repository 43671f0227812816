//! Sessions among others: drafts, locks, names and removal.

use std::{ops::ControlFlow, sync::Barrier, thread};

use super::sample::{add, all, ids, published, removal, rename};
use crate::{
    Digest,
    Durability::{Flushed, Written},
    Removal, SessionId, StorageError, Store,
};

checks![
    an_empty_store_has_nothing,
    a_draft_is_invisible_until_flushed,
    a_dropped_draft_never_existed,
    a_session_has_one_writer,
    a_name_has_one_holder,
    a_draft_claims_its_name_when_flushed,
    one_of_many_gets_a_name,
    many_write_and_read_at_once,
    removal_keeps_only_its_record,
];

fn assert_absent(store: &dyn Store, id: SessionId) {
    assert_fails!(store.read(id), StorageError::NotFound(_));
    assert_fails!(store.open(id), StorageError::NotFound(_));
    assert_fails!(store.scan(id, &mut |_| ControlFlow::Break(())), StorageError::NotFound(_));
    assert_fails!(store.remove(&removal(id, None)), StorageError::NotFound(_));
    assert!(!ids(store).contains(&id));
}

fn an_empty_store_has_nothing(store: &dyn Store, _: &dyn Store) {
    assert_absent(store, SessionId::generate());
    assert_eq!((ids(store), store.removals().unwrap()), (vec![], vec![]));
    assert_eq!(store.named("any").unwrap(), None);
}

fn a_draft_is_invisible_until_flushed(store: &dyn Store, other: &dyn Store) {
    let id = SessionId::generate();
    let mut draft = store.create(id).unwrap();
    let digest = draft.put_blob(b"blob").unwrap();
    rename(&mut *draft, "plan", Written).unwrap();
    assert_absent(other, id);
    assert!(other.blob(id, &digest).is_err());
    assert_eq!(other.named("plan").unwrap(), None);
    assert_fails!(other.create(id), StorageError::InUse(_));

    add(&mut *draft, Flushed);
    assert_eq!((ids(other), other.named("plan").unwrap()), (vec![id], Some(id)));
    assert_eq!(all(&*other.read(id).unwrap()).len(), 2);
}

fn a_dropped_draft_never_existed(store: &dyn Store, other: &dyn Store) {
    let id = SessionId::generate();
    let mut draft = store.create(id).unwrap();
    let digest = draft.put_blob(b"blob").unwrap();
    rename(&mut *draft, "plan", Written).unwrap();
    add(&mut *draft, Written);
    drop(draft);
    assert_absent(other, id);

    let mut anew = other.create(id).unwrap();
    let commit = add(&mut *anew, Flushed);
    assert_eq!(all(&*store.read(id).unwrap()), commit.entries);
    assert_fails!(store.blob(id, &digest), StorageError::MissingBlob(_));
    assert_eq!((store.named("plan").unwrap(), store.removals().unwrap()), (None, vec![]));
}

fn a_session_has_one_writer(store: &dyn Store, other: &dyn Store) {
    let (id, mut storage) = published(store);
    assert_fails!(store.open(id), StorageError::InUse(held) if held == id);
    assert_fails!(other.remove(&removal(id, None)), StorageError::InUse(_));
    assert_fails!(other.create(id), StorageError::Exists(_));
    add(&mut *storage, Written);
    drop(storage);
    assert_fails!(other.create(id), StorageError::Exists(_));
    let _reader = store.read(id).unwrap();
    assert_eq!(other.open(id).unwrap().head().seq, 2);
}

fn a_name_has_one_holder(store: &dyn Store, other: &dyn Store) {
    let (first_id, mut first) = published(store);
    let (second_id, mut second) = published(other);
    let name = "Bob's ünï/côde";
    rename(&mut *first, name, Written).unwrap();
    rename(&mut *first, name, Flushed).unwrap();
    let head = second.head().clone();
    for durability in [Written, Flushed] {
        assert_fails!(rename(&mut *second, name, durability), StorageError::NameTaken(n) if n == name);
    }
    assert_eq!((second.head(), store.read(second_id).unwrap().head()), (&head, &head));
    assert_eq!(all(&*second).len(), 1);
    assert_eq!(other.named(name).unwrap(), Some(first_id));
    assert_eq!(other.named(&name.to_lowercase()).unwrap(), None);

    rename(&mut *first, "later", Flushed).unwrap();
    assert_eq!(other.named(name).unwrap(), None);
    rename(&mut *second, name, Flushed).unwrap();
    assert_eq!(store.named(name).unwrap(), Some(second_id));
    assert_eq!(store.named("later").unwrap(), Some(first_id));
}

fn a_draft_claims_its_name_when_flushed(store: &dyn Store, other: &dyn Store) {
    let id = SessionId::generate();
    let mut draft = store.create(id).unwrap();
    rename(&mut *draft, "plan", Written).unwrap();
    let (_, mut quicker) = published(other);
    rename(&mut *quicker, "plan", Flushed).unwrap();

    let commit = super::sample::next(draft.head());
    assert_fails!(draft.append(&commit, Flushed), StorageError::NameTaken(_));
    assert_absent(other, id);
    rename(&mut *draft, "second plan", Flushed).unwrap();
    assert_eq!(other.named("second plan").unwrap(), Some(id));
    assert_eq!(all(&*other.read(id).unwrap()).len(), 2);
}

fn one_of_many_gets_a_name(store: &dyn Store, other: &dyn Store) {
    let drafts: Vec<_> = [store, other]
        .repeat(3)
        .into_iter()
        .map(|store| (store, SessionId::generate()))
        .map(|(store, id)| (id, store.create(id).unwrap()))
        .collect();
    let start = &Barrier::new(drafts.len());
    let winners: Vec<_> = thread::scope(|scope| {
        let race = |(id, mut draft): (_, Box<dyn crate::Storage>)| {
            scope.spawn(move || {
                start.wait();
                match rename(&mut *draft, "prize", Flushed) {
                    Err(StorageError::NameTaken(_)) => None,
                    outcome => Some(outcome.map(|()| id).unwrap()),
                }
            })
        };
        let racers: Vec<_> = drafts.into_iter().map(race).collect();
        racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!(winners.len(), 1);
    assert_eq!((store.named("prize").unwrap(), ids(store)), (Some(winners[0]), winners));
}

fn many_write_and_read_at_once(store: &dyn Store, other: &dyn Store) {
    thread::scope(|scope| {
        for (writes, reads) in [(store, other), (other, store)].repeat(3) {
            scope.spawn(move || {
                let (id, mut storage) = published(writes);
                for _ in 0..10 {
                    add(&mut *storage, Written);
                    for seen in ids(reads) {
                        let record = reads.read(seen).unwrap();
                        assert_eq!(all(&*record).last().unwrap().hash, record.head().hash);
                    }
                    assert_eq!(reads.read(id).unwrap().head(), storage.head());
                }
            });
        }
    });
    let seqs: Vec<_> = store.list().unwrap().iter().map(|info| info.seq).collect();
    assert_eq!(seqs, [11; 6]);
}

fn removal_keeps_only_its_record(store: &dyn Store, other: &dyn Store) {
    let (id, mut storage) = published(store);
    let (kept_id, mut kept) = published(store);
    let digest = storage.put_blob(b"in both").unwrap();
    kept.put_blob(b"in both").unwrap();
    add(&mut *kept, Flushed);
    let earlier = storage.head().hash;
    rename(&mut *storage, "plan", Flushed).unwrap();
    let hash = storage.head().hash;
    drop(storage);
    for wrong in [earlier, Digest::default()] {
        assert_fails!(other.remove(&removal(id, Some(wrong))), StorageError::Changed(_));
    }
    assert_eq!((all(&*store.read(id).unwrap()).len(), store.removals().unwrap()), (2, vec![]));

    let moved = Removal { moved_to: Some("elsewhere".into()), ..removal(id, Some(hash)) };
    other.remove(&moved).unwrap();
    assert_absent(store, id);
    assert_eq!((ids(store), store.named("plan").unwrap()), (vec![kept_id], None));
    assert_eq!(store.blob(kept_id, &digest).unwrap(), b"in both");

    // A session that was moved away can come back.
    let mut back = store.create(id).unwrap();
    rename(&mut *back, "plan", Flushed).unwrap();
    assert_eq!(all(&*other.read(id).unwrap()).len(), 1);
    assert_fails!(back.blob(&digest), StorageError::MissingBlob(_));
    drop(back);
    other.remove(&removal(id, None)).unwrap();
    assert_eq!(store.removals().unwrap(), [moved, removal(id, None)]);
}
