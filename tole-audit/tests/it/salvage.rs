use tole_audit::salvage;
use tole_core::{payload::Notice, *};

use crate::support::*;

/// Salvages with the entries in `lost` spoiled, and checks all that must hold of any salvage.
fn check(
    store: &MemoryStore,
    id: SessionId,
    lost: std::ops::Range<Seq>,
    spoil: fn(Entry) -> Option<Finding>,
) {
    let source = entries(store, id);
    let filter = |e: Entry| if lost.contains(&e.seq) { spoil(e) } else { Some(Finding::Entry(e)) };
    let target = MemoryStore::new();
    let report = salvage(&Faulty(store, filter), id, None, &target).unwrap();
    let copy = entries(&target, report.id);

    assert_eq!(report.gaps, 1, "{lost:?}");
    assert_eq!(report.entries, source.len() as u64 - (lost.end - lost.start), "{lost:?}");
    for entry in &source {
        let found = copy.iter().find(|other| other.id == entry.id);
        assert_eq!(found.is_none(), lost.contains(&entry.seq), "{lost:?}: {entry:?}");
        if let Some(found) = found.filter(|_| matches!(&*entry.kind, "user" | "assistant")) {
            assert_eq!((&found.kind, &found.payload), (&entry.kind, &entry.payload));
        }
    }
    for entry in &copy {
        let is_original = source.iter().any(|e| e.id == entry.id && e.payload == entry.payload);
        match entry.read().unwrap() {
            Payload::Approval(_) | Payload::ToolStarted(_) => assert!(is_original),
            Payload::ToolResult(result) if !is_original => {
                assert!(!matches!(result.status, CallStatus::Ok | CallStatus::Skipped));
            }
            _ => {}
        }
    }
    let info = info(&target, report.id);
    assert_eq!((info.state, info.name, info.workspace), (Status::Idle, None, None));
    say(&target, report.id, "go on");
    assert_sound(&target, report.id);
}

#[test]
fn any_stretch_may_be_unreadable_deleted_or_edited() {
    let store = MemoryStore::new();
    let id = sample(&store, "a");
    let last = info(&store, id).seq;
    for start in 1..=last {
        for end in [start + 1, start + 4].into_iter().filter(|end| *end <= last + 1) {
            check(&store, id, start..end, |entry| {
                Some(Finding::Damage { place: entry.seq.to_string(), cause: "garbled".into() })
            });
            check(&store, id, start..end, |_| None);
            check(&store, id, start..end, |entry| {
                Some(Finding::Entry(Entry { at: "edited".into(), ..entry }))
            });
        }
        check(&store, id, start..start + 1, |entry| {
            Some(Finding::Entry(Entry { hash: Digest::of("edited"), ..entry }))
        });
    }
}

#[test]
fn a_damaged_log_is_left_as_it_is_and_its_gap_is_named() {
    let home = Home::new();
    let id = sample(&home.jsonl, "a");
    home.edit_log(id, "second question", "forged question");
    let before = std::fs::read(home.jsonl.path(id)).unwrap();

    let report = salvage(&home.jsonl, id, Some("b"), &home.jsonl).unwrap();
    assert_eq!(std::fs::read(home.jsonl.path(id)).unwrap(), before);
    assert_sound(&home.jsonl, report.id);
    let mut asked = Vec::new();
    let mut gaps = Vec::new();
    for entry in entries(&home.jsonl, report.id) {
        match entry.read().unwrap() {
            Payload::User(user) => asked.push(user.text),
            Payload::Notice(Notice::Gap { place, .. }) => gaps.push(place),
            _ => {}
        }
    }
    assert_eq!(asked, ["first question", "third question"]);
    assert!(matches!(&gaps[..], [place] if place.contains(".jsonl")), "{gaps:?}");
}
