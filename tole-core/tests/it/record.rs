//! The chain, `verify`, and finding sessions.

use serde_json::json;
use tole_core::{payload::Notice, *};

use crate::rig::{Rig, call};

/// A finished turn with a Destructive call that a person allowed.
fn original() -> (Rig, Head, Vec<Entry>) {
    let rig = Rig::new([call("erase", "a")]);
    let mut session =
        rig.builder().approver(|_: &Question| Answer::Yes).create(&rig.store).unwrap();
    session.send("pay 10").unwrap();
    let entries = rig.entries(session.id());
    (rig, session.record().head().clone(), entries)
}

/// Puts entries into the store behind the core's back.
fn plant(rig: &Rig, head: &Head, entries: Vec<Entry>) -> SessionId {
    let id = SessionId::generate();
    let commit =
        Commit { seq: head.seq, entries, set: head.registers.clone(), ..Commit::default() };
    rig.store.create(id).unwrap().append(&commit, Durability::Flushed).unwrap();
    id
}

fn edit(entries: &mut [Entry], from: &str, to: &str) {
    for entry in entries {
        entry.payload = Json::from_text(entry.payload.as_str().replace(from, to)).unwrap();
    }
}

fn rechain(entries: &mut [Entry]) {
    entries.iter_mut().fold(Digest::default(), |previous, entry| {
        entry.hash = entry.hash_after(&previous);
        entry.hash
    });
}

#[track_caller]
fn assert_fault(rig: &Rig, id: SessionId, known: Option<Digest>, place: &str, cause: &str) {
    let fault = verify(&rig.store, id, known).unwrap().fault.unwrap();
    assert!(fault.place == place && fault.cause.contains(cause), "{fault:?}");
}

#[test]
fn the_hash_is_sha256_over_length_prefixed_text() {
    let entry = Entry {
        seq: 12,
        id: EntryId::from_u128(2),
        parent: Some(EntryId::from_u128(1)),
        at: "2026-01-02T03:04:05.006Z".into(),
        kind: "user".into(),
        payload: Json::new(&json!({"text": "é"})).unwrap(),
        hash: Digest::default(),
    };
    assert_eq!(
        entry.hash_after(&Digest::default()).to_string(),
        "d2ba7411abe988914251354d2588cc9956fdab80d59dfb286a639631f4c5abe9"
    );
}

#[test]
fn an_edited_entry_is_named_and_never_sent() {
    let (rig, head, mut entries) = original();
    edit(&mut entries, "pay 10", "pay 99");
    let id = plant(&rig, &head, entries);
    assert_fault(&rig, id, None, "seq 2", "does not match its hash");

    let before = rig.requests().len();
    let sent = rig.builder().open(&rig.store, id).unwrap().send("more");
    assert!(matches!(sent, Err(Error::Storage(StorageError::Damaged { .. }))));
    assert_eq!(rig.requests().len(), before);
    assert_eq!(
        rig.store.read(id).unwrap().head().seq,
        head.seq,
        "a damaged session stays as it is"
    );
}

#[test]
fn a_missing_entry_is_named() {
    let (rig, head, mut entries) = original();
    entries.remove(3);
    assert_fault(&rig, plant(&rig, &head, entries), None, "seq 5", "what precedes it is gone");
}

#[test]
fn a_rewritten_chain_shows_against_a_hash_kept_elsewhere() {
    let (rig, head, mut entries) = original();
    let early = entries[1].hash;
    edit(&mut entries, "did a", "did b");
    rechain(&mut entries);
    let id = plant(&rig, &head, entries);

    assert!(verify(&rig.store, id, Some(early)).unwrap().is_sound());
    assert_fault(&rig, id, Some(head.hash), "seq 10", "no entry has the hash");
}

#[test]
fn a_destructive_start_without_a_persons_yes_is_found_even_in_a_sound_chain() {
    let (rig, head, mut entries) = original();
    edit(&mut entries, r#""decided_by":"user""#, r#""decided_by":"rule""#);
    rechain(&mut entries);
    assert_fault(&rig, plant(&rig, &head, entries), None, "seq 7", "without a person's yes");
}

#[test]
fn a_rule_that_no_entry_granted_is_found() {
    let (rig, mut head, entries) = original();
    head.registers.insert("fact/rules".into(), Json::new(&["change"]).unwrap());
    assert_fault(&rig, plant(&rig, &head, entries), None, "register fact/rules", "does not agree");
}

#[test]
fn a_copy_begins_idle_without_the_rules_or_name_of_its_source() {
    let rig = Rig::new([call("change", "a")]);
    let builder = rig.builder().name("source").approver(|_: &Question| Answer::Always);
    let mut source = builder.create(&rig.store).unwrap();
    source.send("go").unwrap();

    let id = SessionId::generate();
    let now = std::time::SystemTime::now();
    let mut scribe = Scribe::new(&rig.store, id).unwrap();
    for entry in rig.entries(source.id()).into_iter().take_while(|e| e.kind != "tool_result") {
        scribe.copy(entry).unwrap();
    }
    assert_eq!(scribe.facts().rules.len(), 1);
    scribe.end_turn(now, Outcome::Cancelled).unwrap();
    let origin = payload::Origin::Fork;
    let begun = Notice::Begun {
        origin,
        source: None,
        name: None,
        title: None,
        workspace: None,
        model: None,
        host: None,
        version: None,
    };
    scribe.write(now, begun).unwrap();
    assert!(rig.store.read(id).is_err(), "it appears only when finished");
    scribe.finish().unwrap();

    let copy = rig.builder().open(&rig.store, id).unwrap();
    assert_eq!((copy.status(), &copy.facts().name), (Status::Idle, &None));
    assert!(copy.facts().rules.is_empty());
    assert!(rig.kinds(id).ends_with("tool_started tool_result turn_end event"));
}

#[test]
fn a_session_is_found_by_name_id_or_a_unique_part_of_it() {
    let here = MemoryStore::new();
    let there = MemoryStore::new();
    let stores: [&dyn Store; 2] = [&here, &there];
    Session::builder().create(&here).unwrap();
    let id = Session::builder().name("notes").create(&there).unwrap().id();

    for wanted in ["notes".to_owned(), id.to_string(), id.short().to_uppercase()] {
        assert_eq!(find_session(&stores, &wanted).unwrap().1, id);
    }
    let shared_start = find_session(&stores, &id.to_string()[..4]);
    assert!(matches!(shared_start, Err(Error::Ambiguous { matches, .. }) if matches.len() == 2));
    let missing = find_session(&stores, "0");
    assert!(matches!(missing, Err(Error::Storage(StorageError::NotFound(_)))));
    for name in ["", "a\nb", &id.to_string()] {
        assert!(matches!(Session::builder().name(name).create(&here), Err(Error::InvalidName)));
    }
}
