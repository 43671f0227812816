use tole_audit::{Error, fork, relatives, remove};
use tole_core::*;

use crate::support::*;

#[test]
fn a_fork_at_any_entry_is_sound_idle_and_can_go_on() {
    let store = MemoryStore::new();
    let id = sample(&store, "a");
    let source = entries(&store, id);
    for (i, entry) in source.iter().enumerate() {
        let forked = fork(&store, id, Some(entry.seq), None, &store).unwrap();
        assert_eq!(entries(&store, forked)[..=i], source[..=i]);
        let info = info(&store, forked);
        assert_eq!((info.state, info.name), (Status::Idle, None));
        assert_eq!(info.workspace.as_deref(), Some("/work"));
        say(&store, forked, "go on");
        assert_sound(&store, forked);
    }
    assert_eq!(entries(&store, id), source);
}

#[test]
fn a_refused_fork_leaves_nothing() {
    for store in Home::new().both() {
        let id = sample(store, "a");
        for seq in [0, 9999] {
            let error = fork(store, id, Some(seq), None, store).unwrap_err();
            assert!(matches!(error, Error::NoSuchEntry { .. }), "{error}");
        }
        let error = fork(store, id, None, Some("a"), store).unwrap_err();
        assert_eq!(error.to_string(), "another session is named `a`");
        assert_eq!(store.list().unwrap().len(), 1);
    }
}

#[test]
fn relatives_are_found_across_stores_and_past_a_removed_link() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    sample(&home.jsonl, "unrelated");
    let child = fork(&home.jsonl, id, None, None, &home.jsonl).unwrap();
    let grandchild = fork(&home.jsonl, child, None, None, &home.sqlite).unwrap();
    let hash = info(&home.jsonl, child).hash;

    let changed = remove(&home.both(), child, Some(Digest::of("other"))).unwrap_err();
    assert!(matches!(changed, Error::Core(tole_core::Error::Storage(StorageError::Changed(_)))));
    assert_eq!(remove(&home.both(), child, Some(hash)).unwrap()[0].hash, Some(hash));
    let found: Vec<_> = relatives(&home.both(), &home.jsonl, id).iter().map(|s| s.id).collect();
    assert_eq!(found, [grandchild]);
}
