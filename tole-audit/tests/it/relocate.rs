use tole_audit::{Error, list, move_session};
use tole_core::*;

use crate::support::*;

#[test]
fn there_and_back_keeps_id_name_hashes_and_blobs() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    let before = entries(&home.jsonl, id);
    let [jsonl, sqlite] = home.both();
    for (source, target) in [(jsonl, sqlite), (sqlite, jsonl), (jsonl, sqlite)] {
        move_session(source, id, target).unwrap();
        assert_eq!(entries(target, id), before);
        assert_eq!(target.named("a").unwrap(), Some(id));
        assert_eq!(target.blob(id, &Digest::of("before")).unwrap(), b"before");
        assert_eq!(source.list().unwrap(), []);
        assert_eq!(source.removals().unwrap()[0].moved_to.as_deref(), Some(target.kind()));
    }
}

/// A session in both stores, as a crash before the removal leaves it.
fn interrupted() -> (Home, SessionId) {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    let stuck = Faulty(&home.jsonl, |entry| Some(Finding::Entry(entry)));
    move_session(&stuck, id, &home.sqlite).unwrap_err();
    assert_eq!(entries(&home.jsonl, id), entries(&home.sqlite, id));
    (home, id)
}

#[test]
fn running_it_again_finishes_an_interrupted_move_and_keeps_the_longer_copy() {
    for written in [None, Some(0), Some(1)] {
        let (home, id) = interrupted();
        let longer = home.both()[written.unwrap_or(0)];
        if written.is_some() {
            say(longer, id, "meanwhile");
        }
        let expected = entries(longer, id);
        assert_eq!(list(&home.both()).sessions, [info(longer, id)]);
        move_session(&home.jsonl, id, &home.sqlite).unwrap();
        assert_eq!(entries(&home.sqlite, id), expected);
        assert_eq!(home.jsonl.list().unwrap(), []);
        say(&home.sqlite, id, "and on");
        assert_sound(&home.sqlite, id);
    }
}

#[test]
fn copies_that_have_diverged_are_both_kept() {
    let (home, id) = interrupted();
    home.both().iter().for_each(|store| say(*store, id, store.kind()));
    assert!(matches!(move_session(&home.jsonl, id, &home.sqlite), Err(Error::Diverged(_))));
    home.both().iter().for_each(|store| assert_sound(*store, id));
}

#[test]
fn the_source_stays_if_the_copy_does_not_verify() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    let lossy = Faulty(&home.sqlite, |e: Entry| (e.seq != 4).then_some(Finding::Entry(e)));
    let error = move_session(&home.jsonl, id, &lossy).unwrap_err().to_string();
    assert!(error.contains("seq 5 in the sqlite store"), "{error}");
    assert_sound(&home.jsonl, id);
}

#[test]
fn a_session_in_use_or_damaged_is_not_moved() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    let writer = home.jsonl.open(id).unwrap();
    let refusal = || move_session(&home.jsonl, id, &home.sqlite).unwrap_err().to_string();
    assert!(refusal().contains("in use"));
    drop(writer);
    home.edit_log(id, "first answer", "FIRST answer");
    assert!(refusal().contains("damaged"));
    assert_eq!(home.sqlite.list().unwrap(), []);
}
