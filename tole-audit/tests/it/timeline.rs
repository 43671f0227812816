use tole_audit::{Block, Row, Timeline};
use tole_core::*;

use crate::support::*;

fn rows(timeline: &mut Timeline<'_>) -> Vec<Row> {
    let mut rows = Vec::new();
    let keep = |step| {
        rows.push(Row::of(&step));
        Ok(())
    };
    timeline.read(keep).unwrap();
    rows
}

#[test]
fn says_who_decided_what_and_why() {
    let store = MemoryStore::new();
    let rows = rows(&mut Timeline::new(&store, sample(&store, "a")));
    let row = |label| rows.iter().find(|row| row.label == label).unwrap();
    assert_eq!(row("denied").detail, "run_command · by user · not that");
    assert_eq!(row("denied").risk, Some(Risk::Destructive));
    assert!(row("assistant").detail.ends_with("100 tokens in (40 cached), 10 out"));
    assert_eq!(row("outcome unknown").blocks, [Block::Output { text: "cut off".into() }]);
    assert_eq!(row("user").detail, "attached notes.txt");
    assert!(rows.iter().any(|row| row.blocks.contains(&Block::Diff { text: DIFF.into() })));
    assert!(rows.iter().all(|row| row.label != "damaged"));
}

#[test]
fn shows_an_unknown_kind_with_its_payload() {
    let store = MemoryStore::new();
    let mut session = Session::builder().create(&store).unwrap();
    let json = Json::from_text(r#"{"a":1}"#.into()).unwrap();
    session.write(Payload::Other { kind: "mine".into(), json }, Durability::Written).unwrap();
    let row = rows(&mut Timeline::new(&store, session.id())).pop().unwrap();
    assert_eq!(
        (&*row.label, row.blocks),
        ("mine", vec![Block::Output { text: r#"{"a":1}"#.into() }])
    );
}

#[test]
fn a_tail_is_the_end_of_the_whole() {
    for store in Home::new().both() {
        let id = sample(store, "a");
        let all = rows(&mut Timeline::new(store, id));
        for count in [0, 1, 5, all.len(), usize::MAX] {
            let tail = rows(&mut Timeline::new(store, id).tail(count).unwrap());
            assert_eq!(tail, all[all.len().saturating_sub(count)..]);
        }
    }
}

#[test]
fn following_misses_and_repeats_nothing_across_a_compaction() {
    for store in Home::new().both() {
        let id = sample(store, "a");
        let mut timeline = Timeline::new(store, id);
        let mut seen = rows(&mut timeline);
        say(store, id, "before");
        store.open(id).unwrap().compact().unwrap();
        say(store, id, "after");
        seen.extend(rows(&mut timeline));
        assert_eq!(seen, rows(&mut Timeline::new(store, id)));
        assert_eq!(rows(&mut timeline), []);
    }
}
