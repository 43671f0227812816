//! Commits to try a store with.

use crate::{
    Commit, Digest, Direction, Durability, Entries, Entry, EntryId, Head, Json, Record, Removal,
    Seq, SessionId, Storage, StorageError, Store, record::NAME_REGISTER,
};

pub(super) const AT: &str = "2026-01-02T03:04:05.678Z";

pub(super) fn json(text: &str) -> Json {
    Json::from_text(text.into()).unwrap()
}

/// A commit after `head` of entries with these seqs and payloads, of a kind that no store knows.
pub(super) fn commit_of<'a>(
    head: &Head,
    entries: impl IntoIterator<Item = (Seq, &'a str)>,
) -> Commit {
    let mut commit = Commit { prev_seq: head.seq, seq: head.seq + 1, ..Commit::default() };
    let mut hash = head.hash;
    for (seq, payload) in entries {
        let mut entry = Entry {
            seq,
            id: EntryId::from_u128(seq.into()),
            parent: (seq > 1).then(|| EntryId::from_u128((seq - 1).into())),
            at: AT.into(),
            kind: "sample".into(),
            payload: json(payload),
            hash: Digest::default(),
        };
        entry.hash = entry.hash_after(&hash);
        commit.seq = seq;
        hash = entry.hash;
        commit.entries.push(entry);
    }
    commit
}

/// The commit of one more entry.
pub(super) fn next(head: &Head) -> Commit {
    commit_of(head, [(head.seq + 1, r#"{"n":1}"#)])
}

pub(super) fn add(storage: &mut dyn Storage, durability: Durability) -> Commit {
    let commit = next(storage.head());
    storage.append(&commit, durability).unwrap();
    commit
}

pub(super) fn rename(
    storage: &mut dyn Storage,
    name: &str,
    durability: Durability,
) -> Result<(), StorageError> {
    let mut commit = next(storage.head());
    commit.set.insert(NAME_REGISTER.into(), Json::of(&name));
    storage.append(&commit, durability)
}

/// A session of one entry that everyone can see, and its writer.
pub(super) fn published(store: &dyn Store) -> (SessionId, Box<dyn Storage>) {
    let id = SessionId::generate();
    let mut storage = store.create(id).unwrap();
    add(&mut *storage, Durability::Flushed);
    (id, storage)
}

pub(super) fn all(record: &dyn Record) -> Vec<Entry> {
    Entries::new(record, 0, Direction::Forward).collect::<Result<_, _>>().unwrap()
}

pub(super) fn ids(store: &dyn Store) -> Vec<SessionId> {
    let mut ids: Vec<_> = store.list().unwrap().iter().map(|info| info.id).collect();
    ids.sort();
    ids
}

pub(super) fn removal(id: SessionId, hash: Option<Digest>) -> Removal {
    Removal { id, at: AT.into(), hash, moved_to: None }
}
